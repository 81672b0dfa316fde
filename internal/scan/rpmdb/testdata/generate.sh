#!/bin/bash
# Makes the three databases beside it from the same made-up packages. It needs Debian's
# rpm, sqlite3, db-util and python3. That rpm writes only SQLite, so its headers are handed to
# db_load for Berkeley DB, and laid out here for ndb.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat >"$work/tool.spec" <<'END'
Name: tool
Epoch: 4
Version: 5.32.1
Release: 7.el9
Summary: made up
License: none
BuildArch: noarch
AutoReqProv: no
ModularityLabel: tool:5.32:1:abc
%description
%(seq -s ' ' 3000)
%package errno
Epoch: 0
Version: 1.30
Summary: made up
AutoReqProv: no
%description errno
%install
mkdir -p %{buildroot}/usr/lib/python3/x.dist-info
printf 'Name: x\nVersion: 1\n' >%{buildroot}/usr/lib/python3/x.dist-info/METADATA
%files
/usr/lib/python3/x.dist-info
%files errno
END
rpmbuild --quiet -bb --define "_topdir $work" --define '_buildhost builder' "$work/tool.spec"
rpm --dbpath "$work/sqlite" --install --justdb --nodeps --force-debian "$work"/RPMS/noarch/*.rpm
python3 - "$work" <<'END'
import sqlite3, struct, sys, zlib
slots, blobs = b"RpmP" + struct.pack("<4I12x", 0, 1, 1, 3), b""
for number, header in sqlite3.connect(sys.argv[1] + "/sqlite/rpmdb.sqlite").execute("select * from Packages"):
    body = b"BlbS" + struct.pack("<3I", number, 1, len(header)) + header + bytes(-(len(header) + 12) % 16)
    slots += b"Slot" + struct.pack("<3I", number, (4096 + len(blobs)) // 16, (len(body) + 12) // 16)
    blobs += body + struct.pack("<2I", zlib.adler32(body), len(header)) + b"BlbE"
slots += (b"Slot" + bytes(12)) * ((4096 - len(slots)) // 16)
open(sys.argv[1] + "/Packages.db", "wb").write(slots + blobs)
END
{
	printf 'VERSION=3\nformat=bytevalue\ntype=hash\ndb_pagesize=4096\nHEADER=END\n 00000000\n 03000000\n'
	sqlite3 "$work/sqlite/rpmdb.sqlite" "select printf(' %02x000000' || char(10) || ' %s', hnum, lower(hex(blob))) from Packages"
	echo DATA=END
} | db_load "$work/Packages"
for database in "$work"/{sqlite/rpmdb.sqlite,Packages.db,Packages}; do
	gzip -9n <"$database" >"${database##*/}.gz"
done
