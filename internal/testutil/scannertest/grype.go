package scannertest

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

const grypeMetadata = `
CREATE TABLE db_metadata (build_timestamp datetime NOT NULL, model integer NOT NULL, revision integer NOT NULL, addition integer NOT NULL);
INSERT INTO db_metadata VALUES ('%s', 6, 1, 4);`

// grypeRecords spreads flaws.csv over Grype's tables. Flaw n has the blobs 2n and 2n+1.
const grypeRecords = `
PRAGMA synchronous = OFF;
CREATE TEMP TABLE flaws (id, package, fixed, severity, go);
.import --csv --schema temp flaws.csv flaws
BEGIN;
CREATE TEMP VIEW f AS SELECT rowid AS n, id, package, fixed, severity, go = 'true' AS go,
	iif(go = 'true', 'go-module', 'deb') AS ecosystem, iif(go = 'true', 'github', 'debian') AS provider FROM flaws;
INSERT INTO providers (id, date_captured) SELECT DISTINCT provider, (SELECT build_timestamp FROM db_metadata) FROM f;
INSERT INTO operating_systems (id, name, release_id, major_version, minor_version, label_version, codename, channel)
	VALUES (1, 'debian', 'debian', '12', '', '', 'bookworm', '');
INSERT INTO packages (ecosystem, name) SELECT DISTINCT ecosystem, package FROM f;
INSERT INTO blobs (id, value) SELECT 2*n, json_object('id', id,
	'severities', json_array(json_object('scheme', 'CHMLN', 'value', severity, 'rank', 1))) FROM f;
INSERT INTO blobs (id, value) SELECT 2*n + 1, json_object('ranges', json_array(json_object(
	'version', json_object('type', iif(go, 'go', 'dpkg'), 'constraint', iif(fixed = '', '', '< ' || fixed)),
	'fix', json_object('version', fixed, 'state', iif(fixed = '', 'not-fixed', 'fixed'))))) FROM f;
INSERT INTO vulnerability_handles (id, name, status, provider_id, blob_id) SELECT n, id, 'active', provider, 2*n FROM f;
INSERT INTO affected_package_handles (vulnerability_id, operating_system_id, package_id, blob_id)
	SELECT n, iif(go, NULL, 1), p.id, 2*n + 1 FROM f JOIN packages p ON p.name = f.package AND p.ecosystem = f.ecosystem;
COMMIT;`

// GrypeDB writes a database under folder, in place of any that is there, and returns the
// environment that makes Grype use it. It runs grype and sqlite3.
func GrypeDB(folder string, built time.Time, flaws iter.Seq[Flaw]) []string {
	folder = imagetest.Must(filepath.Abs(folder))
	env := []string{"GRYPE_DB_CACHE_DIR=" + folder, "GRYPE_DB_AUTO_UPDATE=false", "GRYPE_DB_VALIDATE_AGE=false", "GRYPE_CHECK_FOR_APP_UPDATE=false"}
	draft := imagetest.Must(os.MkdirTemp("", "grype-draft-"))
	defer func() { imagetest.Check(os.RemoveAll(draft)) }()
	run := func(input, program string, args ...string) {
		cmd := exec.CommandContext(context.Background(), program, args...)
		cmd.Dir = draft
		cmd.Env = append(os.Environ(), env...)
		cmd.Stdin = strings.NewReader(input)
		if output, err := cmd.CombinedOutput(); err != nil {
			panic(fmt.Sprintf("%s: %v\n%s", cmd, err, output))
		}
	}
	imagetest.WriteFile(filepath.Join(draft, "flaws.csv"), tabulate(flaws))

	// The first import has Grype create its tables, and the second record the checksum.
	run(fmt.Sprintf(grypeMetadata, built.UTC().Format("2006-01-02 15:04:05-07:00")), "sqlite3", "-bail", "empty.db")
	run("", "grype", "db", "import", "empty.db")
	run("", "cp", filepath.Join(folder, "6", "vulnerability.db"), "full.db")
	run(grypeRecords, "sqlite3", "-bail", "full.db")
	run("", "grype", "db", "import", "full.db")
	return env
}

func tabulate(flaws iter.Seq[Flaw]) []byte {
	var out bytes.Buffer
	table := csv.NewWriter(&out)
	for flaw := range flaws {
		imagetest.Check(table.Write([]string{flaw.ID, flaw.Package, flaw.Fixed, strings.ToLower(flaw.upperSeverity()), strconv.FormatBool(flaw.Go)}))
	}
	table.Flush()
	return out.Bytes()
}
