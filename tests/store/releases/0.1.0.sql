BEGIN TRANSACTION;
CREATE TABLE announced_pulls (
	pull_id INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	CONSTRAINT pk_announced_pulls PRIMARY KEY (pull_id), 
	CONSTRAINT fk_announced_pulls_pull_id FOREIGN KEY(pull_id) REFERENCES pulls (id)
);
CREATE TABLE findings (
	id INTEGER NOT NULL, 
	repo_id INTEGER NOT NULL, 
	rule TEXT NOT NULL, 
	severity TEXT NOT NULL, 
	fix TEXT, 
	first_scan INTEGER NOT NULL, 
	resolved_scan INTEGER, 
	first_seen_at DATETIME NOT NULL, 
	resolved_at DATETIME, 
	tokenizer TEXT, 
	file TEXT NOT NULL, 
	pointer TEXT NOT NULL, 
	message TEXT NOT NULL, 
	runtimes TEXT NOT NULL, 
	count BIGINT NOT NULL, 
	help TEXT NOT NULL, 
	evidence TEXT NOT NULL, 
	CONSTRAINT pk_findings PRIMARY KEY (id), 
	CONSTRAINT fk_findings_repo_id FOREIGN KEY(repo_id) REFERENCES repos (id)
);
INSERT INTO "findings" VALUES(1,1,'merge-with-space','error','safe',1,NULL,'2026-12-25 11:30:40.797121',NULL,'c0ffee','tokenizer.json','/model/merges/0','about merge-with-space','["transformers==4.57.6"]',1,'Write the merges as pairs.','[{"text": "a b", "actual": [1, 7, 8, 2], "expected": [1, 9, 2], "loader": null}]');
INSERT INTO "findings" VALUES(2,2,'merge-with-space','error','safe',1,NULL,'2026-12-25 11:30:40.797121',NULL,'c0ffee','tokenizer.json','/model/merges/0','about merge-with-space','["transformers==4.57.6"]',1,'Write the merges as pairs.','[{"text": "a b", "actual": [1, 7, 8, 2], "expected": [1, 9, 2], "loader": null}]');
INSERT INTO "findings" VALUES(3,3,'merge-with-space','error','safe',1,NULL,'2026-12-25 11:30:40.797121',NULL,'c0ffee','tokenizer.json','/model/merges/0','about merge-with-space','["transformers==4.57.6"]',1,'Write the merges as pairs.','[{"text": "a b", "actual": [1, 7, 8, 2], "expected": [1, 9, 2], "loader": null}]');
INSERT INTO "findings" VALUES(4,3,'added-token-not-in-vocab','note',NULL,1,NULL,'2026-12-25 11:30:40.797121',NULL,'c0ffee','tokenizer.json','/model','about added-token-not-in-vocab','[]',1,'','[]');
INSERT INTO "findings" VALUES(5,4,'vocab-holes','warning','unsafe',1,2,'2026-12-25 11:30:40.797121','2026-12-25 11:30:40.866129',NULL,'tokenizer.json','/model','about vocab-holes','[]',1,'','[]');
INSERT INTO "findings" VALUES(6,5,'vocab-holes','warning','unsafe',2,NULL,'2026-12-25 11:30:40.866129',NULL,NULL,'tokenizer.json','/model','about vocab-holes','[]',1,'','[]');
CREATE TABLE hub_writes (
	id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	account TEXT NOT NULL, 
	repo TEXT NOT NULL, 
	action TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	number BIGINT, 
	detail TEXT NOT NULL, 
	CONSTRAINT pk_hub_writes PRIMARY KEY (id)
);
CREATE TABLE manifests (
	repo_id INTEGER NOT NULL, 
	manifest BLOB NOT NULL, 
	CONSTRAINT pk_manifests PRIMARY KEY (repo_id), 
	CONSTRAINT fk_manifests_repo_id FOREIGN KEY(repo_id) REFERENCES repos (id)
);
CREATE TABLE pull_repos (
	repo_id INTEGER NOT NULL, 
	listed_at DATETIME, 
	gate TEXT, 
	reason TEXT, 
	decided_at DATETIME, 
	CONSTRAINT pk_pull_repos PRIMARY KEY (repo_id), 
	CONSTRAINT fk_pull_repos_repo_id FOREIGN KEY(repo_id) REFERENCES repos (id)
);
CREATE TABLE pulls (
	id INTEGER NOT NULL, 
	repo_id INTEGER NOT NULL, 
	repo_key TEXT NOT NULL, 
	owner_key TEXT NOT NULL, 
	state TEXT NOT NULL, 
	nonce TEXT NOT NULL, 
	author TEXT NOT NULL, 
	title TEXT NOT NULL, 
	rules TEXT NOT NULL, 
	unsafe_rules TEXT NOT NULL, 
	basis TEXT NOT NULL, 
	edits TEXT NOT NULL, 
	number BIGINT, 
	url TEXT, 
	reason TEXT, 
	withdrawal TEXT, 
	recalled_rules TEXT NOT NULL, 
	opt_out TEXT, 
	recovered BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	closed_at DATETIME, 
	CONSTRAINT pk_pulls PRIMARY KEY (id), 
	CONSTRAINT fk_pulls_repo_id FOREIGN KEY(repo_id) REFERENCES repos (id)
);
INSERT INTO "pulls" VALUES(1,4,'acme/mended','acme','merged','x','x','x','["vocab-holes"]','[]','','',1,'https://huggingface.co/acme/mended/discussions/1',NULL,NULL,'[]',NULL,0,'2026-12-25 11:30:40.895413','2026-12-25 11:30:40.896235',NULL);
INSERT INTO "pulls" VALUES(4,1,'acme/base','acme','open','x','x','x','["merge-with-space"]','[]','','',4,'https://huggingface.co/acme/base/discussions/4',NULL,NULL,'[]',NULL,0,'2026-12-25 11:30:40.891116','2026-12-25 11:30:40.892525',NULL);
CREATE TABLE repo_history (
	id INTEGER NOT NULL, 
	repo_id INTEGER NOT NULL, 
	scan INTEGER NOT NULL, 
	seen_at DATETIME NOT NULL, 
	name TEXT NOT NULL, 
	revision TEXT, 
	status TEXT NOT NULL, 
	reason TEXT, 
	CONSTRAINT pk_repo_history PRIMARY KEY (id), 
	CONSTRAINT fk_repo_history_repo_id FOREIGN KEY(repo_id) REFERENCES repos (id)
);
INSERT INTO "repo_history" VALUES(1,1,1,'2026-12-25 11:30:40.797121','acme/base','r1','checked',NULL);
INSERT INTO "repo_history" VALUES(2,2,1,'2026-12-25 11:30:40.797121','acme/tuned','r1','checked',NULL);
INSERT INTO "repo_history" VALUES(3,3,1,'2026-12-25 11:30:40.797121','acme/tuned_2','r1','checked',NULL);
INSERT INTO "repo_history" VALUES(4,4,1,'2026-12-25 11:30:40.797121','acme/mended','r1','checked',NULL);
INSERT INTO "repo_history" VALUES(5,5,1,'2026-12-25 11:30:40.797121','Other/Popular','r1','checked',NULL);
INSERT INTO "repo_history" VALUES(6,4,2,'2026-12-25 11:30:40.866129','acme/mended','r2','checked',NULL);
INSERT INTO "repo_history" VALUES(7,5,2,'2026-12-25 11:30:40.866129','Other/Popular','r2','checked',NULL);
INSERT INTO "repo_history" VALUES(8,6,2,'2026-12-25 11:30:40.866129','acme/drifted','r1','checked',NULL);
INSERT INTO "repo_history" VALUES(9,7,2,'2026-12-25 11:30:40.866129','acme/gated',NULL,'denied','it is gated');
INSERT INTO "repo_history" VALUES(10,8,2,'2026-12-25 11:30:40.866129','acme/images','r1','no-tokenizer',NULL);
INSERT INTO "repo_history" VALUES(11,9,2,'2026-12-25 11:30:40.866129','acme/partly','r1','checked',NULL);
CREATE TABLE repos (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	status TEXT NOT NULL, 
	reason TEXT, 
	downloads BIGINT, 
	private BOOLEAN, 
	gated BOOLEAN, 
	disabled BOOLEAN, 
	last_modified DATETIME, 
	base_model TEXT, 
	base_relation TEXT, 
	tags TEXT, 
	former_name TEXT, 
	hub_id TEXT, 
	revision TEXT, 
	checked_at DATETIME, 
	fingerprint TEXT, 
	skipped TEXT, 
	tokenizer_id TEXT, 
	"key" TEXT NOT NULL, 
	owner_key TEXT NOT NULL, 
	base_key TEXT, 
	CONSTRAINT pk_repos PRIMARY KEY (id), 
	CONSTRAINT uq_repos_key UNIQUE ("key")
);
INSERT INTO "repos" VALUES(1,'acme/base','acme','checked',NULL,100,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'r1','2026-12-25 11:30:40.797121','',NULL,'19308c5898533477452f4992','acme/base','acme',NULL);
INSERT INTO "repos" VALUES(2,'acme/tuned','acme','checked',NULL,50,NULL,NULL,NULL,NULL,'ACME/Base',NULL,'[]',NULL,NULL,'r1','2026-12-25 11:30:40.797121','',NULL,'19308c5898533477452f4992','acme/tuned','acme','acme/base');
INSERT INTO "repos" VALUES(3,'acme/tuned_2','acme','checked',NULL,NULL,NULL,NULL,NULL,NULL,'acme/tuned',NULL,'[]',NULL,NULL,'r1','2026-12-25 11:30:40.797121','',NULL,'19308c5898533477452f4992','acme/tuned_2','acme','acme/tuned');
INSERT INTO "repos" VALUES(4,'acme/mended','acme','checked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'r2','2026-12-25 11:30:40.866129','',NULL,NULL,'acme/mended','acme',NULL);
INSERT INTO "repos" VALUES(5,'Other/Popular','Other','checked',NULL,9000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'r2','2026-12-25 11:30:40.866129','',NULL,NULL,'other/popular','other',NULL);
INSERT INTO "repos" VALUES(6,'acme/drifted','acme','checked',NULL,NULL,NULL,NULL,NULL,NULL,'acme/base',NULL,'[]',NULL,NULL,'r1','2026-12-25 11:30:40.866129','',NULL,'85733e7b53981a85f95d29fd','acme/drifted','acme','acme/base');
INSERT INTO "repos" VALUES(7,'acme/gated','acme','denied','it is gated',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'acme/gated','acme',NULL);
INSERT INTO "repos" VALUES(8,'acme/images','acme','no-tokenizer',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'r1','2026-12-25 11:30:40.866129','',NULL,NULL,'acme/images','acme',NULL);
INSERT INTO "repos" VALUES(9,'acme/partly','acme','checked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'r1','2026-12-25 11:30:40.866129','','[{"rule": "vocab-holes", "folder": "", "reason": "the file is unreadable"}]',NULL,'acme/partly','acme',NULL);
CREATE TABLE run_state (
	id INTEGER NOT NULL, 
	cut_short BIGINT NOT NULL, 
	announced_id INTEGER NOT NULL, 
	announced_at DATETIME, 
	CONSTRAINT pk_run_state PRIMARY KEY (id)
);
INSERT INTO "run_state" VALUES(1,0,0,NULL);
CREATE TABLE scan_repos (
	scan_id INTEGER NOT NULL, 
	repo_id INTEGER NOT NULL, 
	unchanged BOOLEAN NOT NULL, 
	CONSTRAINT pk_scan_repos PRIMARY KEY (scan_id, repo_id), 
	CONSTRAINT fk_scan_repos_repo_id FOREIGN KEY(repo_id) REFERENCES repos (id), 
	CONSTRAINT fk_scan_repos_scan_id FOREIGN KEY(scan_id) REFERENCES scans (id)
)
 WITHOUT ROWID

;
INSERT INTO "scan_repos" VALUES(2,4,0);
INSERT INTO "scan_repos" VALUES(2,5,0);
INSERT INTO "scan_repos" VALUES(2,6,0);
INSERT INTO "scan_repos" VALUES(2,7,0);
INSERT INTO "scan_repos" VALUES(2,8,0);
INSERT INTO "scan_repos" VALUES(2,9,0);
CREATE TABLE scans (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	targets TEXT NOT NULL, 
	version TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	finished_at DATETIME, 
	checkpoint TEXT
);
INSERT INTO "scans" VALUES(1,'acme','0.1.0','2026-12-25 11:30:40.783604','2026-12-25 11:30:40.840139',NULL);
INSERT INTO "scans" VALUES(2,'acme','0.1.0','2026-12-25 11:30:40.864268','2026-12-25 11:30:40.888435',NULL);
CREATE TABLE tokenizer_comparisons (
	tokenizer_id TEXT NOT NULL, 
	base_tokenizer_id TEXT NOT NULL, 
	drift TEXT, 
	CONSTRAINT pk_tokenizer_comparisons PRIMARY KEY (tokenizer_id, base_tokenizer_id)
);
INSERT INTO "tokenizer_comparisons" VALUES('85733e7b53981a85f95d29fd','19308c5898533477452f4992','the vocabulary differs from the base''s between ids 1,024 and 2,047');
CREATE TABLE tokenizers (
	id TEXT NOT NULL, 
	content_id TEXT NOT NULL, 
	size BIGINT NOT NULL, 
	base_size BIGINT NOT NULL, 
	blocks TEXT NOT NULL, 
	added TEXT NOT NULL, 
	CONSTRAINT pk_tokenizers PRIMARY KEY (id)
);
INSERT INTO "tokenizers" VALUES('19308c5898533477452f4992','c0ffee',2048,2048,'["a", "b"]','[]');
INSERT INTO "tokenizers" VALUES('85733e7b53981a85f95d29fd','d',2048,2048,'["a", "x"]','[]');
CREATE TABLE tokmend_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT tokmend_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "tokmend_version" VALUES('0003');
CREATE INDEX ix_repos_hub_id ON repos (hub_id);
CREATE INDEX ix_repos_name ON repos (name);
CREATE INDEX ix_repos_owner_key ON repos (owner_key);
CREATE INDEX ix_findings_current ON findings (rule, severity, repo_id, fix, resolved_scan) WHERE resolved_scan IS NULL;
CREATE INDEX ix_findings_first_scan ON findings (first_scan);
CREATE INDEX ix_findings_repo ON findings (repo_id, rule);
CREATE INDEX ix_findings_resolved ON findings (resolved_scan) WHERE resolved_scan IS NOT NULL;
CREATE INDEX ix_repo_history_repo_id ON repo_history (repo_id);
CREATE VIEW current_findings AS
SELECT r.name AS repo, r.owner, f.rule, f.severity, f.file, f.pointer, f.message, f.fix,
  f.runtimes, f.count, f.help, f.evidence, r.downloads, r.status, r.revision, r.private,
  r.base_model,
  (SELECT base.name FROM repos base
   WHERE base.key = r.base_key AND base.id <> r.id AND EXISTS (
     SELECT 1 FROM findings same
     WHERE same.repo_id = base.id AND same.rule = f.rule
       AND same.file = f.file AND same.pointer = f.pointer)) AS inherited_from,
  f.tokenizer, f.first_scan, f.first_seen_at, r.key AS repo_key
FROM findings f JOIN repos r ON r.id = f.repo_id
WHERE f.resolved_scan IS NULL;
CREATE VIEW resolved_findings AS
SELECT r.name AS repo, r.owner, f.rule, f.severity, f.file, f.pointer, f.message, f.fix,
  f.runtimes, r.downloads, f.first_scan, f.first_seen_at, f.resolved_scan, f.resolved_at,
  r.key AS repo_key
FROM findings f JOIN repos r ON r.id = f.repo_id
WHERE f.resolved_scan IS NOT NULL;
CREATE VIEW rule_summary AS
SELECT rule, severity, count(*) AS findings, count(DISTINCT repo_id) AS repos,
  count(*) FILTER (WHERE fix = 'safe') AS safe_fixes,
  count(*) FILTER (WHERE fix = 'unsafe') AS unsafe_fixes
FROM findings
WHERE resolved_scan IS NULL
GROUP BY rule, severity;
CREATE VIEW coverage AS
SELECT name AS repo, owner, status, reason, skipped, downloads, revision, checked_at,
  key AS repo_key
FROM repos;
CREATE VIEW id_drift AS
SELECT r.name AS repo, r.owner, base.name AS base_model, c.drift, r.downloads, r.key AS repo_key
FROM repos r
JOIN repos base ON base.key = r.base_key
JOIN tokenizer_comparisons c
  ON c.tokenizer_id = r.tokenizer_id AND c.base_tokenizer_id = base.tokenizer_id
WHERE c.drift IS NOT NULL;
CREATE INDEX ix_pulls_repo_id ON pulls (repo_id);
CREATE INDEX ix_pulls_repo_key ON pulls (repo_key);
CREATE VIEW pull_requests AS
SELECT r.name AS repo, r.owner, p.state, p.number, p.url, p.title, p.rules, p.reason,
  CASE WHEN p.state <> 'merged' THEN NULL
    WHEN NOT EXISTS (
      SELECT 1 FROM findings f
      WHERE f.repo_id = r.id AND f.resolved_scan IS NULL
        AND replace(p.rules, '"' || f.rule || '"', '') <> p.rules) THEN TRUE
    WHEN r.checked_at > p.closed_at AND r.checked_at > p.created_at THEN FALSE END AS confirmed,
  p.author, p.created_at, p.updated_at, p.closed_at, r.key AS repo_key
FROM pulls p JOIN repos r ON r.id = p.repo_id;
CREATE TRIGGER hub_writes_no_update BEFORE update ON hub_writes BEGIN SELECT RAISE(ABORT, 'hub_writes is append-only'); END;
CREATE TRIGGER hub_writes_no_delete BEFORE delete ON hub_writes BEGIN SELECT RAISE(ABORT, 'hub_writes is append-only'); END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('scans',2);
COMMIT;
