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
INSERT INTO "findings" VALUES(1,2,'invalid-json','error','safe',1,NULL,'2026-12-25 17:39:06.735353',NULL,NULL,'checkpoint-1/tokenizer.json','','the file starts with a byte order mark, at line 1, column 1','[]',1,'Remove what JSON does not allow; no value changes.','[]');
INSERT INTO "findings" VALUES(2,2,'invalid-json','error','safe',1,NULL,'2026-12-25 17:39:06.735353',NULL,NULL,'checkpoint-2/tokenizer.json','','the file starts with a byte order mark, at line 1, column 1','[]',1,'Remove what JSON does not allow; no value changes.','[]');
INSERT INTO "findings" VALUES(3,2,'invalid-json','error','safe',1,NULL,'2026-12-25 17:39:06.735353',NULL,NULL,'checkpoint-3/tokenizer.json','','the file starts with a byte order mark, at line 1, column 1','[]',1,'Remove what JSON does not allow; no value changes.','[]');
INSERT INTO "findings" VALUES(4,3,'invalid-json','error','safe',1,NULL,'2026-12-25 17:39:06.735353',NULL,NULL,'tokenizer.json','','the file starts with a byte order mark, at line 1, column 1','[]',1,'Remove what JSON does not allow; no value changes.','[]');
INSERT INTO "findings" VALUES(5,4,'invalid-json','error','safe',1,NULL,'2026-12-25 17:39:06.735353',NULL,NULL,'tokenizer.json','','the file starts with a byte order mark, at line 1, column 1','[]',1,'Remove what JSON does not allow; no value changes.','[]');
INSERT INTO "findings" VALUES(6,5,'invalid-json','error','safe',1,NULL,'2026-12-25 17:39:06.735353',NULL,NULL,'tokenizer.json','','the file starts with a byte order mark, at line 1, column 1','[]',1,'Remove what JSON does not allow; no value changes.','[]');
INSERT INTO "findings" VALUES(7,6,'invalid-json','error','safe',1,NULL,'2026-12-25 17:39:06.735353',NULL,NULL,'tokenizer.json','','the file starts with a byte order mark, at line 1, column 1','[]',1,'Remove what JSON does not allow; no value changes.','[]');
INSERT INTO "findings" VALUES(8,7,'invalid-json','error','safe',1,NULL,'2026-12-25 17:39:06.735353',NULL,NULL,'tokenizer.json','','the file starts with a byte order mark, at line 1, column 1','[]',1,'Remove what JSON does not allow; no value changes.','[]');
INSERT INTO "findings" VALUES(9,8,'invalid-json','error','safe',1,NULL,'2026-12-25 17:39:06.735353',NULL,NULL,'tokenizer.json','','the file starts with a byte order mark, at line 1, column 1','[]',1,'Remove what JSON does not allow; no value changes.','[]');
INSERT INTO "findings" VALUES(10,9,'invalid-json','error','safe',1,NULL,'2026-12-25 17:39:06.735353',NULL,NULL,'tokenizer.json','','the file starts with a byte order mark, at line 1, column 1','[]',1,'Remove what JSON does not allow; no value changes.','[]');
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
INSERT INTO "manifests" VALUES(1,X'78019B34695D497E766A5E66556A915E56717EDE5638373E393F2F2D331D2CDA845D78D24D0DC3D4C4B42443B364CB2453D364C3D4D454B3A4E454D3D444732343134B03E314634363CBD4240BD33393D12C02E9354936353533B33435364AB24C32B14C4A4E4B4D344BB430B24C03EA32344F32046A4DB1483D9BFE0600D7423E4B');
INSERT INTO "manifests" VALUES(2,X'78019D91CB0DC23010447BE1C485CFDAB11D5783ECF52604241B414E14400141A2195A800252052D80725A1044C8E7F17B9AF176972BAE09B7BBD4C476068B366D293647DACF378714FBC9F7708529564D3DBCE1BC18E359F88B97633C0B397FE2053E0774FD54110A67C09715BAA0A0206F74690DB98085D3800A83B64E8A7BFDE026D67698996F62BD334CFF9CE0D50DC8551E345AAF140211698FA4C81901855DCA20415AF2A5BA9DDF846C25FFD37C211B9B2D7C020626F428');
INSERT INTO "manifests" VALUES(3,X'78016D8EC10902311045FBB0024FB2936426936A6432992CABB00BEAC9AB1DAC6508DEEC420BB00A5B70F1202A1E3FBCFF78E3F1A4435FBB76B1DA0EFD7937ACADEFF6B679CDCB7B2E3FA0C30F35DEE768EA2442E6AA521082E5489CA249D120048A5A288977B7F6F1DF3939C0A466204D1951C1CC28ABA149741052E38B079F2C335EBF8AA7636526730E1A9A18A53455B04042E11C343239AA05826F664F825C552C');
INSERT INTO "manifests" VALUES(4,X'78016D8EC10D02310C04FBA0025E0827711257836CC7391D487712F0E24B07471948FCE8020AA00A5AE0E08100F15C69767687C351FBAEB6CD6CB9E9BBD3B65F59D7EE6CFD8AE7775C7C40FB1F6AB84DD1D47102C955B9200493143325E3A28123286A89C4DE5D9BFB7FE7E800E32A10950451C1CCA2A8A171721068EE8B074F26192F5F8F9FE33920652AA922E7B1C0B5A817AE88D509051416731A69F20096345685');
INSERT INTO "manifests" VALUES(5,X'78016D8ECB09C2401086FBB0024FB2B33BB38F6A64667612A290807AF26A0749198237BBD002ACC2160C1E44C4E307DFFF18A7B30E7DD3B5ABCD7EE82F87616B7D77B4DD1BAF1F5C7F49A71F6B7C2CC9D47302C98D72254093147349C655912328698D8583BFB7CFEFB939E92D6288E69D538214591C320644179C07F2298B2F158116FFBFCC0D60DC08442D42A4606651D4C83879C0E2420D108A49A6DBF4027E925442');
INSERT INTO "manifests" VALUES(6,X'78016D8ECD0902311085FBB0024F924932F9A946662693651576413D79B583B50CC19B5D680156610B060FA2E2F1C1F7BEF7A6E349C6A1F6DD62B51D87F36E5CEBD0EF75F38A97775C7E40871F6ABACF51C552044E55A82078E518528E4A453C0510941232397BEB1EFF9DCD014A952148664401550D2C8A4AD182CFC615072E2B27BC7E3D6E459B82B48904B55AAE4AC2C6800B525030DAC886B3F16ACCEC0992FA55C7');
INSERT INTO "manifests" VALUES(7,X'78016D8EC10DC2300C45F760024E286E62279906D98E5315A456024E5CD9A01D03891B5BC0004CC10A541C10421CBFF4FEFB7F9CCE3AF4B56B579BFDD05F0EC3D6FAEE68BB77BC7EE2FA0B3AFD50E36389A60D479054950B4230899472342E1A9840510B65F6CDBD7D7ECFCDCD6C6A588243A21031A139B0200DF958393230C7208E9417FFBFCC0630AE02A4591015CC8C64561AC7064276BE78F0D924E16D7A01F31A55AA');
INSERT INTO "manifests" VALUES(8,X'78016D8ECB0902311445FBB002579297E425936AE4FD328CC20CA82BB776305386E0CE2EB400ABB005071722E2F2C0B99F713ACBD0D7AE5D6DF6437F390C5BEBBBA3EDDE78FDE0FA4B3AFD58E36389269E3270538514211AE7D4946CA4122981A0682A14FCBD7D7ECFCD4985E09D4445C92E41A8D593F74681D4A59A4C593C06505EFCFF323780516548521851C0CC128BA151F6108B0B1A2014E3066FD30B174B561D');
INSERT INTO "manifests" VALUES(9,X'78016D8ECD09C2401046FBB0024F92D9D9D99F6A64667636442101F5E4D50E9232046F76A10558852D183C8888C707DF7B7CE374D6A1AF5DBBDAEC87FE7218B6D67747DBBDF1FAC1F5D7E8F46D8C8F6553C517CD808D4FE03C114455B4649623104AF2A881252E7EEAB34AA68E2348AACA85C09BC49072342EEA398092969019DDBD7DFEFF3237C0B80A04CD42A4606641D4C8383AF0B9C18280D924D16D7A012C1D554F');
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
INSERT INTO "repo_history" VALUES(1,1,1,'2026-12-25 17:39:06.663550','acme/sound','b750a269b9d5db056a346a6d321a67e120511050','checked',NULL);
INSERT INTO "repo_history" VALUES(2,2,1,'2026-12-25 17:39:06.735353','acme/runs','9fb8fb73da4902a42252c4e56c95e823b1cc1c60','checked',NULL);
INSERT INTO "repo_history" VALUES(3,3,1,'2026-12-25 17:39:06.735353','acme/scratch','61a56374d4587c63901e38796b955ef902b6c228','checked',NULL);
INSERT INTO "repo_history" VALUES(4,4,1,'2026-12-25 17:39:06.735353','acme/stubborn','3ae92386682ad8720871add85059178e746f6857','checked',NULL);
INSERT INTO "repo_history" VALUES(5,5,1,'2026-12-25 17:39:06.735353','acme/legacy-2','99ecd36e9878c0da63346ca80792c0a324775211','checked',NULL);
INSERT INTO "repo_history" VALUES(6,6,1,'2026-12-25 17:39:06.735353','acme/doomed','64d7d56c1d145e2bdddd8634cda0a7ee9e5c5ffa','checked',NULL);
INSERT INTO "repo_history" VALUES(7,7,1,'2026-12-25 17:39:06.735353','acme/tuned','512572f7a6f150f3e8d2734f94ee4b49ae4f67ee','checked',NULL);
INSERT INTO "repo_history" VALUES(8,8,1,'2026-12-25 17:39:06.735353','acme/legacy-1','3633d884b9fa73308fd30ad256312f4a802f86e9','checked',NULL);
INSERT INTO "repo_history" VALUES(9,9,1,'2026-12-25 17:39:06.735353','acme/base','0f98b1f7eda33a4e9cfaab09506aa8094044085f','checked',NULL);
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
INSERT INTO "repos" VALUES(1,'acme/sound','acme','checked',NULL,0,0,0,0,'2026-12-25 17:38:54.154000',NULL,NULL,NULL,NULL,'000000000000000000000010','b750a269b9d5db056a346a6d321a67e120511050','2026-12-25 17:39:06.663550','6bae559520738dab39620f83',NULL,'2aaf2c5ad24ba4d205bd42dc','acme/sound','acme',NULL);
INSERT INTO "repos" VALUES(2,'acme/runs','acme','checked',NULL,0,0,0,0,'2026-12-25 17:38:54.154000',NULL,NULL,NULL,NULL,'000000000000000000000012','9fb8fb73da4902a42252c4e56c95e823b1cc1c60','2026-12-25 17:39:06.735353','6bae559520738dab39620f83',NULL,NULL,'acme/runs','acme',NULL);
INSERT INTO "repos" VALUES(3,'acme/scratch','acme','checked',NULL,95,0,0,0,'2026-12-25 17:38:54.154000',NULL,NULL,NULL,NULL,'00000000000000000000000c','61a56374d4587c63901e38796b955ef902b6c228','2026-12-25 17:39:06.735353','6bae559520738dab39620f83',NULL,NULL,'acme/scratch','acme',NULL);
INSERT INTO "repos" VALUES(4,'acme/stubborn','acme','checked',NULL,94,0,0,0,'2026-12-25 17:38:54.154000',NULL,NULL,NULL,NULL,'00000000000000000000000e','3ae92386682ad8720871add85059178e746f6857','2026-12-25 17:39:06.735353','6bae559520738dab39620f83',NULL,NULL,'acme/stubborn','acme',NULL);
INSERT INTO "repos" VALUES(5,'acme/legacy-2','acme','checked',NULL,97,0,0,0,'2026-12-25 17:38:54.154000',NULL,NULL,NULL,NULL,'000000000000000000000008','99ecd36e9878c0da63346ca80792c0a324775211','2026-12-25 17:39:06.735353','6bae559520738dab39620f83',NULL,NULL,'acme/legacy-2','acme',NULL);
INSERT INTO "repos" VALUES(6,'acme/doomed','acme','checked',NULL,96,0,0,0,'2026-12-25 17:38:54.154000',NULL,NULL,NULL,NULL,'00000000000000000000000a','64d7d56c1d145e2bdddd8634cda0a7ee9e5c5ffa','2026-12-25 17:39:06.735353','6bae559520738dab39620f83',NULL,NULL,'acme/doomed','acme',NULL);
INSERT INTO "repos" VALUES(7,'acme/tuned','acme','checked',NULL,99,0,0,0,'2026-12-25 17:38:54.154000',NULL,NULL,NULL,NULL,'000000000000000000000004','512572f7a6f150f3e8d2734f94ee4b49ae4f67ee','2026-12-25 17:39:06.735353','6bae559520738dab39620f83',NULL,NULL,'acme/tuned','acme',NULL);
INSERT INTO "repos" VALUES(8,'acme/legacy-1','acme','checked',NULL,98,0,0,0,'2026-12-25 17:38:54.154000',NULL,NULL,NULL,NULL,'000000000000000000000006','3633d884b9fa73308fd30ad256312f4a802f86e9','2026-12-25 17:39:06.735353','6bae559520738dab39620f83',NULL,NULL,'acme/legacy-1','acme',NULL);
INSERT INTO "repos" VALUES(9,'acme/base','acme','checked',NULL,100,0,0,0,'2026-12-25 17:38:54.154000',NULL,NULL,NULL,NULL,'000000000000000000000002','0f98b1f7eda33a4e9cfaab09506aa8094044085f','2026-12-25 17:39:06.735353','6bae559520738dab39620f83',NULL,NULL,'acme/base','acme',NULL);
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
INSERT INTO "scan_repos" VALUES(1,1,0);
INSERT INTO "scan_repos" VALUES(1,2,0);
INSERT INTO "scan_repos" VALUES(1,3,0);
INSERT INTO "scan_repos" VALUES(1,4,0);
INSERT INTO "scan_repos" VALUES(1,5,0);
INSERT INTO "scan_repos" VALUES(1,6,0);
INSERT INTO "scan_repos" VALUES(1,7,0);
INSERT INTO "scan_repos" VALUES(1,8,0);
INSERT INTO "scan_repos" VALUES(1,9,0);
CREATE TABLE scans (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	targets TEXT NOT NULL, 
	version TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	finished_at DATETIME, 
	checkpoint TEXT
);
INSERT INTO "scans" VALUES(1,'acme','0.1.0','2026-12-25 17:39:05.810471','2026-12-25 17:39:06.799478',NULL);
CREATE TABLE tokenizer_comparisons (
	tokenizer_id TEXT NOT NULL, 
	base_tokenizer_id TEXT NOT NULL, 
	drift TEXT, 
	CONSTRAINT pk_tokenizer_comparisons PRIMARY KEY (tokenizer_id, base_tokenizer_id)
);
CREATE TABLE tokenizers (
	id TEXT NOT NULL, 
	content_id TEXT NOT NULL, 
	size BIGINT NOT NULL, 
	base_size BIGINT NOT NULL, 
	blocks TEXT NOT NULL, 
	added TEXT NOT NULL, 
	CONSTRAINT pk_tokenizers PRIMARY KEY (id)
);
INSERT INTO "tokenizers" VALUES('2aaf2c5ad24ba4d205bd42dc','14c55669532b9b49bcfea6a829f13917b19ebd8e',600,600,'["522207837ff1"]','[]');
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
INSERT INTO "sqlite_sequence" VALUES('scans',1);
COMMIT;
