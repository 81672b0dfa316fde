package detect

import (
	"strings"
	"testing"
)

func TestNamesThatHoldASecret(t *testing.T) {
	for assignment := range strings.FieldsSeq(`POSTGRES_PASSWORD=postgres MYSQL_PWD=x DBPASS=1234 PGPASSWORD=x SECRET_KEY_BASE=x apiKey=x TS_AUTHKEY=x
		NEO4J_AUTH=neo4j/x GITHUB_TOKEN= spring.datasource.password=x SLACK_WEBHOOK_URL=https://x APP_KEY=/Zm9v/YmFy AUTH_SALT=x TOKEN_GITHUB=x
		PUBLIC_DB_PASSWORD=x RABBITMQ_ERLANG_COOKIE=x --requirepass=x`) {
		if name, value, _ := strings.Cut(assignment, "="); !IsSecret(name, value) {
			t.Errorf("%s is not taken for a secret", assignment)
		}
	}
	for assignment := range strings.FieldsSeq(`POSTGRES_PASSWORD_FILE=x ALLOW_EMPTY_PASSWORD=yes TLS_KEY=/certs/tls.key PWD=/srv TOKEN_TTL=300 MAX_TOKENS=4096
		AWS_ACCESS_KEY_ID=x STRIPE_PUBLIC_KEY=x POSTGRES_HOST_AUTH_METHOD=trust TOKENIZERS_PARALLELISM=2 KEYCLOAK_ADMIN=admin AUTH_SERVICE=auth
		VALKEY_TAG=8 VALKEY=a SECRETS=./secrets ROUTING_KEY=server 42=x`) {
		if name, value, _ := strings.Cut(assignment, "="); IsSecret(name, value) {
			t.Errorf("%s is taken for a secret", assignment)
		}
	}
}

func TestFilesThatAreASecret(t *testing.T) {
	for name, want := range map[string]bool{
		"certs/tls.key": true, "db_password.txt": true, "token": true, ".htpasswd": true, "store.p12": true,
		"nginx.conf": false, "reset_password.html": false, "notes.txt": false, "monkey": false,
	} {
		if IsSecretFile(name, []byte("content")) != want {
			t.Errorf("%s: want %t", name, want)
		}
	}
	if !IsSecretFile("both.pem", []byte("-----BEGIN EC PRIVATE KEY-----\n")) || IsSecretFile("empty.key", []byte("\n")) {
		t.Error("the content doesn't count")
	}
}

// marked has each secret between « and ».
var marked = []string{
	"postgres://app:«p@ss»@db:5432/app?sslmode=disable",
	"redis://:«abc»@cache/0 and amqp://u:«a/b»@queue",
	"https://«0123456789abcdef01234567»@errors.example.com/1",
	"app:«abc»@tcp(db:3306)/app",
	"Server=db;User Id=sa;Password=«abc»;Encrypt=no",
	"host=db password=«abc» dbname=app",
	"https://api.example.com/v1?api_key=«abc»&page=1",
	"[database]\npassword = «a;b&c»\nuser = app\n",
	"smtp:\n  auth_password: '«two words»'\n  secret: «abc» # why\n",
	`{"clientSecret":"«abc»","key":"colour"}`,
	"define('DB_PASSWORD', '«abc»');\n$config['secret'] = '«def»';",
	"<password>«abc»</password>",
	"redis-server --requirepass «abc» --save 60",
	"requirepass «abc»\nport 6379\n",
	"CREATE USER app WITH PASSWORD '«it''s»'; CREATE USER b IDENTIFIED BY '«def»';",
	"mysqladmin ping -h db -p«abc»", "redis-cli -a «abc» ping", "curl -fu x -u admin:«abc» http://db",
	"Authorization: Bearer «abc123def»", "GH=«ghp_0123456789abcdefghij»", "admin:«$apr1$H6uskkkW$IgXLP6ewTrSuBkTrqE8wj/»",
	"a\n«-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----»\nb",
	"a:\n  bot_token: >-\n    «abc»\n    «def»\n  api_keys:\n  - «one»\n  - '«two»'\n  password: «correct horse battery»\n  user: a\n",
	"Password=«a b c»;User=sa", `{"secret":"«abc\"rest»","credentials":[{"type":"password","value":"«pw»"}],"token":null}]`,
	"define( 'SMTP_PASS' , '«x»' );", "proxy_set_header X-Api-Key «abc»;", "admin:«{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g=»", "mc alias set m http://m user «abc»",
	"https://chat.example.com/hooks/«8f3k2j4h5g6f7d8s9a0bcd» and https://example.com/x?auth=«abc»",

	"SET token = md5(a); PASSWORD=$1; echo \"Enter password: please wait\"", "keys_zone=one:10m", `{"accessTokenLifespan":300,"sortKey":"name","a":"Basic 5xx rate"}`,
	`{"password": "Enter your password"}`, "credentials:\n  user: a\n",
	"http://auth:8080/token and http://db:5432/a@b",
	"proxy_pass http://app:3000;\nssl_certificate_key /etc/nginx/tls.key;",
	`password = os.environ["DB_PASSWORD"]` + "\ntoken = read_token()\nif password == other:",
	`mysqladmin ping -p"$MYSQL_ROOT_PASSWORD" --password=${OTHER}`,
	"password: '{{ vault }}'\nsecrets:\n  - one\ntoken: |\n", "psql --no-password --list",
}

func TestFind(t *testing.T) {
	for _, want := range marked {
		text := strings.NewReplacer("«", "", "»", "").Replace(want)
		got := ""
		done := 0
		for _, span := range Find("", text) {
			got = got + text[done:span.Start] + "«" + text[span.Start:span.End] + "»"
			done = span.End
		}
		got += text[done:]
		if got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func TestInAProgramOnlyALiteralIsASecret(t *testing.T) {
	const program = `var token = next, password = "abc";`
	if spans := Find("app.js", program); len(spans) != 1 || program[spans[0].Start:spans[0].End] != "abc" {
		t.Errorf("found %v", spans)
	}
}

func FuzzFind(f *testing.F) {
	for _, text := range marked {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		done := 0
		for _, span := range Find("", text) {
			if span.Start < done || span.End <= span.Start || span.End > len(text) {
				t.Fatalf("%+v after %d in %q", span, done, text)
			}
			done = span.End
		}
	})
}
