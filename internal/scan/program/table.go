package program

// known lists the programs. If a file fits several rows, the first that finds a version wins.
// A new row needs a sample in program_test.go.
//
// The dates are those that each project has announced for the end of a line's security fixes,
// or else what its release policy implies.
var known = []Program{
	{
		Name:  "valkey",
		files: whole(`(valkey|redis)-(server|sentinel|check-aof|check-rdb)`),
		// Its build's id starts with its version, and nothing marks where that ends.
		version:  pattern(`[^\d.](\d+\.\d+\.\d{1,3})\x00`),
		prefixOf: pattern(`valkey(\d+\.\d+\.\d+[\w.-]*\d{10}\w+)\x00`),
		packages: whole(`valkey-server`),
		lines:    "7.2:2029-04-16 8.0:2027-09-15 8.1:2030-03-31 9.0:2028-10-21 9.1:2029-05-19",
	},
	{
		Name:     "redis",
		files:    whole(`redis-(server|sentinel|check-aof|check-rdb)`),
		version:  pattern(`[^\d.](\d+\.\d+\.\d{1,3})\x00`),
		prefixOf: pattern(`[^\d.](\d+\.\d+\.\d+[\w.-]*\d{10}\w+)\x00`),
		packages: whole(`redis|redis-server`),
		lines:    "6.2:2027-04-01 7.2:2029-12-01 7.4:2029-12-01 8.0:2026-12-01 8.2:2030-09-01 8.10:2027-06-01 8.12:2027-12-01",
	},
	{
		Name:     "memcached",
		files:    whole(`memcached`),
		version:  pattern(`memcached (\d+\.\d+\.\d+)[\x00\n_-]`),
		packages: whole(`memcached`),
	},
	{
		Name:     "postgresql",
		files:    whole(`postgres`),
		version:  pattern(`postgres \(PostgreSQL\) (\d+(?:\.\d+){1,2})[^\d.]`),
		packages: whole(`postgresql(-[\d.]+|\d+-server)?`),
		lines:    "14:2026-11-12 15:2027-11-11 16:2028-11-09 17:2029-11-08 18:2030-11-14 19:2031-11-13",
	},
	{
		Name:     "mariadb",
		files:    whole(`mariadbd|mysqld`),
		version:  pattern(`[^\d.](\d+\.\d+\.\d+)(?:-\d+)?-MariaDB[\x00-]`),
		marker:   "-MariaDB",
		packages: whole(`(?i)mariadb-server(-[\d.]+)?`),
		lines:    "10.11:2028-02-16 11.4:2029-05-29 11.8:2028-06-04 12.3:2029-06-01",
	},
	{
		Name:  "mysql",
		files: whole(`mysqld`),
		// InnoDB writes this into the header of each log file.
		version:     pattern(`\x00MySQL (\d+\.\d+\.\d+)(?:-\d+)?\x00`),
		packages:    whole(`mysql-server`),
		ownPackages: whole(`mysql-community-server(-core|-minimal)?`),
		lines:       "8.0:2026-04-30 8.4:2032-04-30 9.7:2034-04-30",
	},
	{
		Name:  "mongodb",
		files: whole(`mongo[ds]`),
		// The version stands alone. Those of the libraries that it bundles are below 4 or above 9.
		version:     pattern(`\x00([4-9]\.\d\.\d\d?)\x00`),
		packages:    whole(`mongodb`),
		ownPackages: whole(`mongodb-(org|enterprise)-(server|mongos)`),
		lines:       "7.0:2027-08-31 8.0:2029-10-31",
	},
	{
		Name:     "nginx",
		files:    whole(`nginx(-debug)?`),
		version:  pattern(`nginx version: (?:nginx|openresty)/(\d+\.\d+\.\d+)\D`),
		packages: whole(`nginx`),
		lines:    "1.30:2027-04-15 1.31:2027-04-15",
	},
	{
		Name:     "apache",
		files:    whole(`httpd|apache2`),
		version:  pattern(`\x00Apache/(\d+\.\d+\.\d+)[\x00 ]`),
		packages: whole(`apache2-bin|httpd`),
	},
	{
		Name:     "haproxy",
		files:    whole(`haproxy`),
		version:  pattern(` version (\d+\.\d+\.\d+)(?:-[\w+~.-]+)?, released 20`),
		packages: whole(`haproxy`),
		lines:    "2.6:2027-06-30 2.8:2028-06-30 3.0:2029-06-30 3.2:2030-06-30 3.3:2027-03-31 3.4:2031-06-30",
	},
	{
		Name:     "node",
		files:    whole(`node|nodejs|libnode\.so[.\d]*`),
		version:  pattern(`node\.js/v(\d+\.\d+\.\d+)[\x00-]`),
		packages: whole(`nodejs`),
		lines:    "20:2026-04-30 22:2027-04-30 24:2028-04-30 26:2029-04-30",
	},
	{
		Name:  "python",
		files: whole(`python[\d.]*[dmt]*|libpython[\d.]+[dmt]*\.so[.\d]*`),
		// The version stands alone, as may those of libraries that are linked in.
		version:    pattern(`\x00([23]\.[12]?\d\.\d+)(?:(?:a|b|rc)\d+)?\+?\x00`),
		lineInName: pattern(`python([23]\.\d+)`),
		packages:   whole(`python([23]\.\d+)?`),
		lines:      "3.10:2026-10-31 3.11:2027-10-31 3.12:2028-10-31 3.13:2029-10-31 3.14:2030-10-31 3.15:2031-10-31",
	},
	{
		Name:     "php",
		files:    whole(`php(-fpm|-cgi)?[\d.]*|(libphp|mod_php)[\d.]*\.so`),
		version:  pattern(`X-Powered-By: PHP/(\d+\.\d+\.\d+)\D`),
		packages: whole(`php|php[\d.]*-common`),
		lines:    "8.2:2026-12-31 8.3:2027-12-31 8.4:2028-12-31 8.5:2029-12-31 8.6:2030-12-31",
	},
	{
		Name:     "ruby",
		files:    whole(`ruby[\d.]*|libruby[\d.-]*\.so[.\d]*`),
		version:  pattern(`ruby (\d+\.\d+\.\d+)(?:p\d+|preview\d+|rc\d+)? \(20\d\d-`),
		packages: whole(`ruby`),
		lines:    "3.3:2027-03-31 3.4:2028-03-31 4.0:2029-03-31 4.1:2030-03-31",
	},
	{
		Name:        "java",
		files:       whole(`java|libjvm\.so`),
		version:     pattern(` JRE (?:\([A-Z][^)]*\) )?\((1\.[5-8]\.0_\d+|\d+(?:\.\d+)*)[+)-]`),
		packages:    whole(`openjdk`),
		ownPackages: whole(`temurin-\d+-(jdk|jre)|java-[\d.]+-amazon-corretto(-jdk|-headless)?|msopenjdk-\d+`),
		lines:       "8:2030-12-31 11:2027-10-31 17:2027-10-31 21:2029-12-31 25:2031-09-30 27:2027-03-31",
	},
	{
		Name:  "erlang",
		files: whole(`beam(\.smp)?`),
		// The version follows the banner, or in some builds precedes it.
		version:     pattern(`(?:\[async-threads:%d\][^\x00]*\x00+(\d\d(?:\.\d+)+)\x00|\x00(\d\d(?:\.\d+)+)\x00+Erlang/OTP)`),
		packages:    whole(`erlang|erlang-base`),
		ownPackages: whole(`esl-erlang`),
		lines:       "27:2027-05-20 28:2028-05-20 29:2029-05-20",
	},
}
