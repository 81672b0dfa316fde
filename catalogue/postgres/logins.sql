-- Gives each consumer a role and a database, and disables the roles of those that have gone.
-- It can be run again, and drops nothing.

-- Passwords are read from their files, and are kept out of the server's log.
SET log_statement = none;
SET log_min_duration_statement = -1;
SET log_min_error_statement = panic;
SET client_min_messages = warning;
SET password_encryption = 'scram-sha-256';
\set VERBOSITY terse
\o /dev/null

\set password `cat /etc/outfit/admin.secret`
ALTER ROLE postgres PASSWORD :'password';

-- Its members are the roles that this script manages.
SELECT 'CREATE ROLE "outfit consumers"' WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'outfit consumers') \gexec
{{range .given.database}}
{{- if matches "postgres|public|none|template[01]|pg_.*" .as}}
{{- fail "PostgreSQL reserves the name " .as "; give " .node "/" .from " another login"}}
{{- end}}
\set login '{{.as}}'
\set password `cat /etc/outfit/grants/{{.node}}.{{.from}}.secret`
SELECT format('CREATE ROLE %I', :'login') WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = :'login') \gexec
GRANT "outfit consumers" TO :"login";
ALTER ROLE :"login" LOGIN PASSWORD :'password';
SELECT format('CREATE DATABASE %1$I OWNER %1$I', :'login') WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = :'login') \gexec
REVOKE ALL ON DATABASE :"login" FROM PUBLIC;
{{end}}
CREATE TEMPORARY TABLE withdrawn AS
  SELECT roles.rolname FROM pg_auth_members members JOIN pg_roles roles ON roles.oid = members.member
  WHERE members.roleid = '"outfit consumers"'::regrole
    AND roles.rolname NOT IN (''{{range .given.database}}, '{{.as}}'{{end}});
SELECT format('ALTER ROLE %I NOLOGIN PASSWORD NULL', rolname) FROM withdrawn \gexec
SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename IN (SELECT rolname FROM withdrawn);

-- For pg_hba.conf, and for a renewed certificate.
SELECT pg_reload_conf();
