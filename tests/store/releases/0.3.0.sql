BEGIN TRANSACTION;
CREATE TABLE announced_pulls (
	pull_id INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	CONSTRAINT pk_announced_pulls PRIMARY KEY (pull_id), 
	CONSTRAINT fk_announced_pulls_pull_id FOREIGN KEY(pull_id) REFERENCES pulls (id)
);
CREATE TABLE change_history (
	id INTEGER NOT NULL, 
	repo_id INTEGER NOT NULL, 
	scan INTEGER NOT NULL, 
	seen_at DATETIME NOT NULL, 
	folder TEXT NOT NULL, 
	former_revision TEXT NOT NULL, 
	revision TEXT NOT NULL, 
	impact TEXT NOT NULL, 
	summary TEXT NOT NULL, 
	cured TEXT NOT NULL, 
	CONSTRAINT pk_change_history PRIMARY KEY (id), 
	CONSTRAINT fk_change_history_repo_id FOREIGN KEY(repo_id) REFERENCES repos (id)
);
CREATE TABLE finding_history (
	id INTEGER NOT NULL, 
	finding_id INTEGER NOT NULL, 
	scan INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	reason TEXT, 
	until DATE, 
	announced BOOLEAN DEFAULT 0 NOT NULL, 
	CONSTRAINT pk_finding_history PRIMARY KEY (id), 
	CONSTRAINT fk_finding_history_finding_id FOREIGN KEY(finding_id) REFERENCES findings (id) ON DELETE CASCADE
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
	evidence TEXT NOT NULL, recommended BOOLEAN, inputs TEXT, accepted_reason TEXT, accepted_until DATE, unconfirmed BOOLEAN DEFAULT 0 NOT NULL, earlier_commit TEXT, 
	CONSTRAINT pk_findings PRIMARY KEY (id), 
	CONSTRAINT fk_findings_repo_id FOREIGN KEY(repo_id) REFERENCES repos (id)
);
INSERT INTO "findings" VALUES(1,1,'merge-with-space','error','safe',1,NULL,'2026-12-31 04:39:20.789004',NULL,'c0ffee','tokenizer.json','/model/merges/0','about merge-with-space','["transformers==4.57.6"]',1,'Write the merges as pairs.','[{"text": "a b", "actual": [1, 7, 8, 2], "expected": [1, 9, 2], "loader": null, "observed": false}]',0,NULL,NULL,NULL,0,NULL);
INSERT INTO "findings" VALUES(2,2,'merge-with-space','error','safe',1,NULL,'2026-12-31 04:39:20.789004',NULL,'c0ffee','tokenizer.json','/model/merges/0','about merge-with-space','["transformers==4.57.6"]',1,'Write the merges as pairs.','[{"text": "a b", "actual": [1, 7, 8, 2], "expected": [1, 9, 2], "loader": null, "observed": false}]',0,NULL,NULL,NULL,0,NULL);
INSERT INTO "findings" VALUES(3,3,'merge-with-space','error','safe',1,NULL,'2026-12-31 04:39:20.789004',NULL,'c0ffee','tokenizer.json','/model/merges/0','about merge-with-space','["transformers==4.57.6"]',1,'Write the merges as pairs.','[{"text": "a b", "actual": [1, 7, 8, 2], "expected": [1, 9, 2], "loader": null, "observed": false}]',0,NULL,NULL,NULL,0,NULL);
INSERT INTO "findings" VALUES(4,3,'added-token-not-in-vocab','note',NULL,1,NULL,'2026-12-31 04:39:20.789004',NULL,'c0ffee','tokenizer.json','/model','about added-token-not-in-vocab','[]',1,'','[]',0,NULL,NULL,NULL,0,NULL);
INSERT INTO "findings" VALUES(5,4,'vocab-holes','warning','unsafe',1,2,'2026-12-31 04:39:20.789004','2026-12-31 04:39:20.838146',NULL,'tokenizer.json','/model','about vocab-holes','[]',1,'','[]',0,NULL,NULL,NULL,0,NULL);
INSERT INTO "findings" VALUES(6,5,'vocab-holes','warning','unsafe',2,NULL,'2026-12-31 04:39:20.838146',NULL,NULL,'tokenizer.json','/model','about vocab-holes','[]',1,'','[]',0,NULL,NULL,NULL,0,NULL);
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
CREATE TABLE pull_replies (
	id INTEGER NOT NULL, 
	pull_id INTEGER NOT NULL, 
	position BIGINT NOT NULL, 
	author TEXT NOT NULL, 
	text TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	CONSTRAINT pk_pull_replies PRIMARY KEY (id), 
	CONSTRAINT fk_pull_replies_pull_id FOREIGN KEY(pull_id) REFERENCES pulls (id), 
	CONSTRAINT uq_pull_replies_pull_id_position UNIQUE (pull_id, position)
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
	closed_at DATETIME, options TEXT, request TEXT DEFAULT '' NOT NULL, digest TEXT DEFAULT '' NOT NULL, marked BOOLEAN DEFAULT 1, unexplained BOOLEAN DEFAULT 0 NOT NULL, amending_since DATETIME, 
	CONSTRAINT pk_pulls PRIMARY KEY (id), 
	CONSTRAINT fk_pulls_repo_id FOREIGN KEY(repo_id) REFERENCES repos (id)
);
INSERT INTO "pulls" VALUES(1,4,'acme/mended','acme','merged','x','x','x','["vocab-holes"]','[]','','',1,'https://huggingface.co/acme/mended/discussions/1',NULL,NULL,'[]',NULL,0,'2026-12-31 04:39:20.867312','2026-12-31 04:39:20.867569',NULL,NULL,'','',1,0,NULL);
INSERT INTO "pulls" VALUES(4,1,'acme/base','acme','open','x','x','x','["merge-with-space"]','[]','','',4,'https://huggingface.co/acme/base/discussions/4',NULL,NULL,'[]',NULL,0,'2026-12-31 04:39:20.860012','2026-12-31 04:39:20.860741',NULL,NULL,'','',1,0,NULL);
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
INSERT INTO "repo_history" VALUES(1,1,1,'2026-12-31 04:39:20.789004','acme/base','r1','checked',NULL);
INSERT INTO "repo_history" VALUES(2,2,1,'2026-12-31 04:39:20.789004','acme/tuned','r1','checked',NULL);
INSERT INTO "repo_history" VALUES(3,3,1,'2026-12-31 04:39:20.789004','acme/tuned_2','r1','checked',NULL);
INSERT INTO "repo_history" VALUES(4,4,1,'2026-12-31 04:39:20.789004','acme/mended','r1','checked',NULL);
INSERT INTO "repo_history" VALUES(5,5,1,'2026-12-31 04:39:20.789004','Other/Popular','r1','checked',NULL);
INSERT INTO "repo_history" VALUES(6,4,2,'2026-12-31 04:39:20.838146','acme/mended','r2','checked',NULL);
INSERT INTO "repo_history" VALUES(7,5,2,'2026-12-31 04:39:20.838146','Other/Popular','r2','checked',NULL);
INSERT INTO "repo_history" VALUES(8,6,2,'2026-12-31 04:39:20.838146','acme/drifted','r1','checked',NULL);
INSERT INTO "repo_history" VALUES(9,7,2,'2026-12-31 04:39:20.838146','acme/gated',NULL,'denied','it is gated');
INSERT INTO "repo_history" VALUES(10,8,2,'2026-12-31 04:39:20.838146','acme/images','r1','no-tokenizer',NULL);
INSERT INTO "repo_history" VALUES(11,9,2,'2026-12-31 04:39:20.838146','acme/partly','r1','checked',NULL);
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
	base_key TEXT, left_out TEXT, first_scan INTEGER DEFAULT '0' NOT NULL, seen_by TEXT, unchecked TEXT, first_missed_scan INTEGER, last_missed_scan INTEGER, 
	CONSTRAINT pk_repos PRIMARY KEY (id), 
	CONSTRAINT uq_repos_key UNIQUE ("key")
);
INSERT INTO "repos" VALUES(1,'acme/base','acme','checked',NULL,100,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'r1','2026-12-31 04:39:20.789004','',NULL,'19308c5898533477452f4992','acme/base','acme',NULL,NULL,1,NULL,'["weights"]',NULL,NULL);
INSERT INTO "repos" VALUES(2,'acme/tuned','acme','checked',NULL,50,NULL,NULL,NULL,NULL,'ACME/Base',NULL,'[]',NULL,NULL,'r1','2026-12-31 04:39:20.789004','',NULL,'19308c5898533477452f4992','acme/tuned','acme','acme/base',NULL,1,NULL,'["weights"]',NULL,NULL);
INSERT INTO "repos" VALUES(3,'acme/tuned_2','acme','checked',NULL,NULL,NULL,NULL,NULL,NULL,'acme/tuned',NULL,'[]',NULL,NULL,'r1','2026-12-31 04:39:20.789004','',NULL,'19308c5898533477452f4992','acme/tuned_2','acme','acme/tuned',NULL,1,NULL,'["weights"]',NULL,NULL);
INSERT INTO "repos" VALUES(4,'acme/mended','acme','checked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'r2','2026-12-31 04:39:20.838146','',NULL,NULL,'acme/mended','acme',NULL,NULL,1,NULL,'["weights"]',NULL,NULL);
INSERT INTO "repos" VALUES(5,'Other/Popular','Other','checked',NULL,9000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'r2','2026-12-31 04:39:20.838146','',NULL,NULL,'other/popular','other',NULL,NULL,1,NULL,'["weights"]',NULL,NULL);
INSERT INTO "repos" VALUES(6,'acme/drifted','acme','checked',NULL,NULL,NULL,NULL,NULL,NULL,'acme/base',NULL,'[]',NULL,NULL,'r1','2026-12-31 04:39:20.838146','',NULL,'85733e7b53981a85f95d29fd','acme/drifted','acme','acme/base',NULL,2,NULL,'["weights"]',NULL,NULL);
INSERT INTO "repos" VALUES(7,'acme/gated','acme','denied','it is gated',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'acme/gated','acme',NULL,NULL,2,NULL,NULL,NULL,NULL);
INSERT INTO "repos" VALUES(8,'acme/images','acme','no-tokenizer',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'r1','2026-12-31 04:39:20.838146','',NULL,NULL,'acme/images','acme',NULL,NULL,2,NULL,'["weights"]',NULL,NULL);
INSERT INTO "repos" VALUES(9,'acme/partly','acme','checked',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'r1','2026-12-31 04:39:20.838146','','[{"rule": "vocab-holes", "folder": "", "reason": "the file is unreadable"}]',NULL,'acme/partly','acme',NULL,NULL,2,NULL,'["vocab-holes", "weights"]',NULL,NULL);
CREATE TABLE reviewed_pulls (
	repo_ref TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	repo TEXT NOT NULL, 
	owner_key TEXT NOT NULL, 
	url TEXT NOT NULL, 
	title TEXT NOT NULL, 
	author TEXT NOT NULL, 
	state TEXT NOT NULL, 
	opt_out TEXT, 
	comment_id TEXT, 
	verdict TEXT, 
	reason TEXT, 
	severity TEXT, 
	rules TEXT, 
	head TEXT, 
	fingerprint TEXT, 
	result TEXT, 
	digest TEXT, 
	announced TEXT, 
	closed_at DATETIME, 
	commented_at DATETIME, 
	sending_since DATETIME, 
	reviewed_at DATETIME, 
	CONSTRAINT pk_reviewed_pulls PRIMARY KEY (repo_ref, number)
);
CREATE TABLE rule_totals (
	rule TEXT NOT NULL, 
	severity TEXT NOT NULL, 
	findings BIGINT NOT NULL, 
	repos BIGINT NOT NULL, 
	downloads BIGINT NOT NULL, 
	safe_fixes BIGINT NOT NULL, 
	unsafe_fixes BIGINT NOT NULL, 
	recommended_fixes BIGINT NOT NULL, 
	CONSTRAINT pk_rule_totals PRIMARY KEY (rule, severity)
);
INSERT INTO "rule_totals" VALUES('vocab-holes','warning',1,1,9000,0,1,0);
INSERT INTO "rule_totals" VALUES('merge-with-space','error',3,3,150,3,0,0);
INSERT INTO "rule_totals" VALUES('added-token-not-in-vocab','note',1,1,0,0,0,0);
CREATE TABLE run_state (
	id INTEGER NOT NULL, 
	cut_short BIGINT NOT NULL, 
	announced_id INTEGER NOT NULL, 
	announced_at DATETIME, announced_reply INTEGER, announced_gaps TEXT, 
	CONSTRAINT pk_run_state PRIMARY KEY (id)
);
INSERT INTO "run_state" VALUES(1,0,0,NULL,NULL,NULL);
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
, loaders TEXT);
INSERT INTO "scans" VALUES(1,'acme','0.3.0','2026-12-31 04:39:20.785538','2026-12-31 04:39:20.821263',NULL,NULL);
INSERT INTO "scans" VALUES(2,'acme','0.3.0','2026-12-31 04:39:20.837011','2026-12-31 04:39:20.856609',NULL,NULL);
CREATE TABLE standings (
	repo_id INTEGER NOT NULL, 
	rule TEXT NOT NULL, 
	pull_id INTEGER, 
	gate TEXT, 
	reason TEXT, 
	decided_at DATETIME, 
	CONSTRAINT pk_standings PRIMARY KEY (repo_id, rule), 
	CONSTRAINT fk_standings_repo_id FOREIGN KEY(repo_id) REFERENCES repos (id), 
	CONSTRAINT fk_standings_pull_id FOREIGN KEY(pull_id) REFERENCES pulls (id)
);
INSERT INTO "standings" VALUES(1,'merge-with-space',4,NULL,NULL,'2026-12-31 04:39:20.865982');
INSERT INTO "standings" VALUES(4,'vocab-holes',1,NULL,NULL,'2026-12-31 04:39:20.868416');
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
INSERT INTO "tokmend_version" VALUES('0009');
CREATE TABLE trusted_versions (
	repo_id INTEGER NOT NULL, 
	versions BLOB NOT NULL, 
	CONSTRAINT pk_trusted_versions PRIMARY KEY (repo_id), 
	CONSTRAINT fk_trusted_versions_repo_id FOREIGN KEY(repo_id) REFERENCES repos (id)
);
CREATE INDEX ix_repos_hub_id ON repos (hub_id);
CREATE INDEX ix_repos_name ON repos (name);
CREATE INDEX ix_repos_owner_key ON repos (owner_key);
CREATE INDEX ix_findings_first_scan ON findings (first_scan);
CREATE INDEX ix_findings_repo ON findings (repo_id, rule);
CREATE INDEX ix_findings_resolved ON findings (resolved_scan) WHERE resolved_scan IS NOT NULL;
CREATE INDEX ix_repo_history_repo_id ON repo_history (repo_id);
CREATE INDEX ix_pulls_repo_id ON pulls (repo_id);
CREATE INDEX ix_pulls_repo_key ON pulls (repo_key);
CREATE TRIGGER hub_writes_no_update BEFORE update ON hub_writes BEGIN SELECT RAISE(ABORT, 'hub_writes is append-only'); END;
CREATE TRIGGER hub_writes_no_delete BEFORE delete ON hub_writes BEGIN SELECT RAISE(ABORT, 'hub_writes is append-only'); END;
CREATE VIEW replies AS
SELECT r.name AS repo, p.number, p.url, c.author, c.text, c.at
FROM pull_replies c JOIN pulls p ON p.id = c.pull_id JOIN repos r ON r.id = p.repo_id;
CREATE INDEX ix_repos_status ON repos (status, left_out);
CREATE INDEX ix_repos_left_out ON repos (left_out) WHERE left_out IS NOT NULL;
CREATE INDEX ix_findings_current ON findings (rule, severity, repo_id, fix, recommended, accepted_reason, resolved_scan) WHERE resolved_scan IS NULL;
CREATE INDEX ix_findings_accepted ON findings (repo_id) WHERE accepted_reason IS NOT NULL;
CREATE INDEX ix_finding_history_finding_id ON finding_history (finding_id);
CREATE VIEW current_findings AS
SELECT r.name AS repo, r.owner, f.rule, f.severity, f.file, f.pointer, f.message, f.fix,
  f.runtimes, f.count, f.help, f.evidence, r.downloads, r.status, r.revision, r.private,
  r.base_model,
  (SELECT base.name FROM repos base
   WHERE base.key = r.base_key AND base.id <> r.id AND EXISTS (
     SELECT 1 FROM findings same
     WHERE same.repo_id = base.id AND same.rule = f.rule
       AND same.file = f.file AND same.pointer = f.pointer)) AS inherited_from,
  f.tokenizer, f.first_scan, f.first_seen_at, r.key AS repo_key, f.recommended,
  (SELECT s.standing FROM fix_standings s WHERE s.repo_id = f.repo_id AND s.rule = f.rule) AS standing,
  (SELECT s.gate FROM fix_standings s WHERE s.repo_id = f.repo_id AND s.rule = f.rule) AS gate,
  (SELECT s.reason FROM fix_standings s WHERE s.repo_id = f.repo_id AND s.rule = f.rule) AS standing_reason,
  (SELECT s.url FROM fix_standings s WHERE s.repo_id = f.repo_id AND s.rule = f.rule) AS pull_url
FROM findings f JOIN repos r ON r.id = f.repo_id
WHERE f.resolved_scan IS NULL AND r.left_out IS NULL AND f.accepted_reason IS NULL;
CREATE VIEW resolved_findings AS
SELECT r.name AS repo, r.owner, f.rule, f.severity, f.file, f.pointer, f.message, f.fix,
  f.runtimes, r.downloads, f.first_scan, f.first_seen_at, f.resolved_scan, f.resolved_at,
  r.key AS repo_key, f.recommended
FROM findings f JOIN repos r ON r.id = f.repo_id
WHERE f.resolved_scan IS NOT NULL AND r.left_out IS NULL;
CREATE VIEW rule_summary AS
SELECT rule, severity, count(*) AS findings, count(DISTINCT repo_id) AS repos,
  count(*) FILTER (WHERE fix = 'safe') AS safe_fixes,
  count(*) FILTER (WHERE fix = 'unsafe') AS unsafe_fixes,
  count(*) FILTER (WHERE recommended) AS recommended_fixes
FROM findings f
WHERE f.resolved_scan IS NULL AND f.accepted_reason IS NULL
  AND f.repo_id NOT IN (SELECT id FROM repos WHERE left_out IS NOT NULL)
GROUP BY rule, severity;
CREATE VIEW coverage AS
SELECT name AS repo, owner, status, reason, skipped, downloads, revision, checked_at,
  key AS repo_key, left_out
FROM repos;
CREATE VIEW id_drift AS
SELECT r.name AS repo, r.owner, base.name AS base_model, c.drift, r.downloads, r.key AS repo_key
FROM repos r
JOIN repos base ON base.key = r.base_key
JOIN tokenizer_comparisons c
  ON c.tokenizer_id = r.tokenizer_id AND c.base_tokenizer_id = base.tokenizer_id
WHERE c.drift IS NOT NULL AND r.left_out IS NULL;
CREATE VIEW accepted_findings AS
SELECT r.name AS repo, r.owner, f.rule, f.severity, f.file, f.pointer, f.message, f.fix,
  f.runtimes, f.count, f.help, f.evidence, r.downloads, r.status, r.revision, r.private,
  r.base_model,
  (SELECT base.name FROM repos base
   WHERE base.key = r.base_key AND base.id <> r.id AND EXISTS (
     SELECT 1 FROM findings same
     WHERE same.repo_id = base.id AND same.rule = f.rule
       AND same.file = f.file AND same.pointer = f.pointer)) AS inherited_from,
  f.tokenizer, f.first_scan, f.first_seen_at, r.key AS repo_key, f.recommended,
  (SELECT s.standing FROM fix_standings s WHERE s.repo_id = f.repo_id AND s.rule = f.rule) AS standing,
  (SELECT s.gate FROM fix_standings s WHERE s.repo_id = f.repo_id AND s.rule = f.rule) AS gate,
  (SELECT s.reason FROM fix_standings s WHERE s.repo_id = f.repo_id AND s.rule = f.rule) AS standing_reason,
  (SELECT s.url FROM fix_standings s WHERE s.repo_id = f.repo_id AND s.rule = f.rule) AS pull_url, f.accepted_reason AS reason, f.accepted_until AS "until"
FROM findings f JOIN repos r ON r.id = f.repo_id
WHERE f.resolved_scan IS NULL AND r.left_out IS NULL AND f.accepted_reason IS NOT NULL;
CREATE VIEW pull_requests AS
SELECT r.name AS repo, r.owner, p.state, p.number, p.url, p.title, p.rules, p.reason,
  CASE WHEN p.state <> 'merged' THEN NULL
    WHEN r.checked_at > p.closed_at AND r.checked_at > p.created_at
      AND EXISTS (SELECT 1 FROM findings f
      WHERE f.repo_id = r.id AND replace(p.rules, '"' || f.rule || '"', '') <> p.rules AND f.resolved_scan IS NULL AND NOT f.unconfirmed)
      THEN FALSE
    WHEN EXISTS (SELECT 1 FROM findings f
      WHERE f.repo_id = r.id AND replace(p.rules, '"' || f.rule || '"', '') <> p.rules AND f.resolved_scan IS NULL) THEN NULL
    WHEN p.rules = '[]' OR EXISTS (SELECT 1 FROM findings f
      WHERE f.repo_id = r.id AND replace(p.rules, '"' || f.rule || '"', '') <> p.rules AND f.resolved_at > p.created_at)
      THEN TRUE
    WHEN r.checked_at IS NOT NULL AND r.unchecked IS NULL THEN TRUE
    WHEN r.checked_at > p.closed_at AND r.checked_at > p.created_at AND NOT EXISTS (
        SELECT 1 FROM standings s
        WHERE s.repo_id = r.id AND replace(p.rules, '"' || s.rule || '"', '') <> p.rules
          AND replace(r.unchecked, '"' || s.rule || '"', '') <> r.unchecked) AND NOT coalesce(
        replace(p.options, '"weights"', '') <> p.options
          AND replace(r.unchecked, '"weights"', '') <> r.unchecked, FALSE)
      THEN TRUE END AS confirmed,
  p.author, p.created_at, p.updated_at, p.closed_at, r.key AS repo_key
FROM pulls p JOIN repos r ON r.id = p.repo_id;
CREATE VIEW fix_standings AS
SELECT s.repo_id, s.rule,
  CASE WHEN p.state = 'merged' AND r.checked_at > p.closed_at AND r.checked_at > p.created_at AND EXISTS (
        SELECT 1 FROM findings seen
        WHERE seen.repo_id = s.repo_id AND seen.rule = s.rule
          AND seen.resolved_scan + 0 IS NULL AND NOT seen.unconfirmed)
      THEN 'merged-not-effective'
    WHEN p.id IS NOT NULL THEN p.state
    WHEN s.gate IS NOT NULL THEN 'held' ELSE 'would-open' END AS standing,
  CASE WHEN p.id IS NULL THEN s.gate END AS gate,
  CASE WHEN p.id IS NULL THEN s.reason END AS reason,
  p.url
FROM standings s JOIN repos r ON r.id = s.repo_id
  LEFT JOIN pulls p ON p.id = s.pull_id AND p.state IN ('open', 'declined', 'merged')
WHERE p.id IS NOT NULL OR s.decided_at IS NOT NULL;
CREATE INDEX ix_change_history_repo_id ON change_history (repo_id);
CREATE VIEW tokenizer_changes AS
SELECT r.name AS repo, r.owner, c.folder, c.scan, c.seen_at, c.former_revision, c.revision,
  c.impact, c.summary, c.cured, r.key AS repo_key
FROM change_history c JOIN repos r ON r.id = c.repo_id;
CREATE INDEX ix_reviewed_pulls_owner_key ON reviewed_pulls (owner_key);
CREATE VIEW reviews AS
SELECT repo, number, url, title, author, state, verdict, severity, rules, reason, head,
       reviewed_at, commented_at
FROM reviewed_pulls
WHERE verdict IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('scans',2);
COMMIT;
