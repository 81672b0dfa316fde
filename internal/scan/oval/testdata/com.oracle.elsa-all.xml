<?xml version="1.0" encoding="UTF-8"?>
<!-- Made-up bulletins in the shape of Oracle's. After an edit, run: bzip2 -kf com.oracle.elsa-all.xml -->
<oval_definitions xmlns="http://oval.mitre.org/XMLSchema/oval-definitions-5" xmlns:oval="http://oval.mitre.org/XMLSchema/oval-common-5">
<generator>
  <oval:timestamp>2027-01-10T06:00:00</oval:timestamp>
</generator>
<definitions>
<definition id="oval:example:def:1" version="501" class="patch">
  <metadata>
    <title>
ELSA-2099-1: a made-up update (IMPORTANT)
    </title>
    <affected family="unix"><platform>Oracle Linux 8</platform><platform>Oracle Linux 9</platform></affected>
    <reference source="elsa" ref_id="ELSA-2099-1"/>
    <reference source="CVE" ref_id="CVE-2099-1"/>
    <reference source="CVE" ref_id="CVE-2099-2"/>
    <advisory>
      <severity>IMPORTANT</severity>
      <issued date="2027-01-02"/>
      <cve cvss3="9.8/CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H">CVE-2099-1</cve>
      <cve cvss3="9.8/CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H">CVE-2099-2</cve>
    </advisory>
  </metadata>
  <criteria operator="OR">
    <criteria operator="AND">
      <criterion test_ref="oval:example:tst:1" comment="Oracle Linux 8 is installed"/>
      <criteria operator="OR">
        <criteria operator="AND">
          <criterion test_ref="oval:example:tst:1" comment="Oracle Linux arch is aarch64"/>
          <criteria operator="OR">
            <criteria operator="AND">
              <criterion test_ref="oval:example:tst:1" comment="ciphers is earlier than 1:1.1.1-9.el8"/>
              <criterion test_ref="oval:example:tst:1" comment="ciphers is signed with the Oracle Linux 8 key"/>
            </criteria>
          </criteria>
        </criteria>
        <criteria operator="AND">
          <criterion test_ref="oval:example:tst:1" comment="Oracle Linux arch is x86_64"/>
          <criteria operator="OR">
            <criteria operator="AND">
              <criterion test_ref="oval:example:tst:1" comment="ciphers is earlier than 1:1.1.1-9.el8"/>
              <criterion test_ref="oval:example:tst:1" comment="ciphers is signed with the Oracle Linux 8 key"/>
            </criteria>
          </criteria>
        </criteria>
      </criteria>
    </criteria>
    <criteria operator="AND">
      <criterion test_ref="oval:example:tst:1" comment="Oracle Linux 9 is installed"/>
      <criteria operator="OR">
        <criteria operator="AND">
          <criterion test_ref="oval:example:tst:1" comment="Oracle Linux arch is aarch64"/>
          <criteria operator="OR">
            <criteria operator="AND">
              <criterion test_ref="oval:example:tst:1" comment="ciphers is earlier than 1:3.0.7-28.el9"/>
              <criterion test_ref="oval:example:tst:1" comment="ciphers is signed with the Oracle Linux 9 key"/>
            </criteria>
          </criteria>
        </criteria>
        <criteria operator="AND">
          <criterion test_ref="oval:example:tst:1" comment="Oracle Linux arch is x86_64"/>
          <criteria operator="OR">
            <criteria operator="AND">
              <criterion test_ref="oval:example:tst:1" comment="ciphers is earlier than 1:3.0.7-28.el9"/>
              <criterion test_ref="oval:example:tst:1" comment="ciphers is signed with the Oracle Linux 9 key"/>
            </criteria>
          </criteria>
        </criteria>
      </criteria>
    </criteria>
  </criteria>
</definition>
<definition id="oval:example:def:2" version="501" class="patch">
  <metadata>
    <title>
ELSA-2099-2: a made-up update (CRITICAL)
    </title>
    <affected family="unix"><platform>Oracle Linux 9</platform></affected>
    <reference source="elsa" ref_id="ELSA-2099-2"/>
    <reference source="CVE" ref_id="CVE-2099-3"/>
    <advisory>
      <severity>CRITICAL</severity>
      <issued date="2027-01-03"/>
      <cve cvss3="9.8/CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H">CVE-2099-3</cve>
    </advisory>
  </metadata>
  <criteria operator="AND">
    <criterion test_ref="oval:example:tst:1" comment="Oracle Linux 9 is installed"/>
    <criteria operator="OR">
      <criteria operator="AND">
        <criterion test_ref="oval:example:tst:1" comment="Oracle Linux arch is aarch64"/>
        <criteria operator="OR">
          <criteria operator="AND">
            <criterion test_ref="oval:example:tst:1" comment="ciphers is earlier than 2:3.0.7-30.ksplice1.el9"/>
            <criterion test_ref="oval:example:tst:1" comment="ciphers is signed with the Oracle Linux 9 key"/>
            <criterion test_ref="oval:example:tst:1" comment="ciphers is ksplice-based"/>
          </criteria>
          <criteria operator="AND">
            <criterion test_ref="oval:example:tst:1" comment="ciphers is earlier than 10:3.0.7-30.el9_fips"/>
            <criterion test_ref="oval:example:tst:1" comment="ciphers is signed with the Oracle Linux 9 key"/>
            <criterion test_ref="oval:example:tst:1" comment="ciphers is fips patched"/>
          </criteria>
        </criteria>
      </criteria>
      <criteria operator="AND">
        <criterion test_ref="oval:example:tst:1" comment="Oracle Linux arch is x86_64"/>
        <criteria operator="OR">
          <criteria operator="AND">
            <criterion test_ref="oval:example:tst:1" comment="ciphers is earlier than 2:3.0.7-30.ksplice1.el9"/>
            <criterion test_ref="oval:example:tst:1" comment="ciphers is signed with the Oracle Linux 9 key"/>
            <criterion test_ref="oval:example:tst:1" comment="ciphers is ksplice-based"/>
          </criteria>
          <criteria operator="AND">
            <criterion test_ref="oval:example:tst:1" comment="ciphers is earlier than 10:3.0.7-30.el9_fips"/>
            <criterion test_ref="oval:example:tst:1" comment="ciphers is signed with the Oracle Linux 9 key"/>
            <criterion test_ref="oval:example:tst:1" comment="ciphers is fips patched"/>
          </criteria>
        </criteria>
      </criteria>
    </criteria>
  </criteria>
</definition>
<definition id="oval:example:def:3" version="501" class="patch">
  <metadata>
    <title>
ELSA-2099-3: a made-up update (MODERATE)
    </title>
    <affected family="unix"><platform>Oracle Linux 9</platform></affected>
    <reference source="elsa" ref_id="ELSA-2099-3"/>
    <reference source="CVE" ref_id="CVE-2099-4"/>
    <advisory>
      <severity>MODERATE</severity>
      <issued date="2027-01-04"/>
      <cve cvss3="9.8/CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H">CVE-2099-4</cve>
    </advisory>
  </metadata>
  <criteria operator="AND">
    <criterion test_ref="oval:example:tst:1" comment="Oracle Linux 9 is installed"/>
    <criteria operator="OR">
      <criteria operator="AND">
        <criterion test_ref="oval:example:tst:1" comment="Oracle Linux arch is aarch64"/>
        <criteria operator="OR">
          <criteria operator="AND">
            <criterion test_ref="oval:example:tst:1" comment="boot is earlier than 0:2.06-5.0.1.el9"/>
            <criterion test_ref="oval:example:tst:1" comment="boot is signed with the Oracle Linux 9 key"/>
          </criteria>
        </criteria>
      </criteria>
      <criteria operator="AND">
        <criterion test_ref="oval:example:tst:1" comment="Oracle Linux arch is x86_64"/>
        <criteria operator="OR">
          <criteria operator="AND">
            <criterion test_ref="oval:example:tst:1" comment="boot is earlier than 0:2.06-5.el9"/>
            <criterion test_ref="oval:example:tst:1" comment="boot is signed with the Oracle Linux 9 key"/>
          </criteria>
        </criteria>
      </criteria>
    </criteria>
  </criteria>
</definition>
<definition id="oval:example:def:4" version="501" class="patch">
  <metadata>
    <title>
ELSA-2099-4: a made-up update (LOW)
    </title>
    <affected family="unix"><platform>Oracle Linux 9</platform></affected>
    <reference source="elsa" ref_id="ELSA-2099-4"/>
    <reference source="CVE" ref_id="CVE-2099-5"/>
    <advisory>
      <severity>LOW</severity>
      <issued date="2027-01-05"/>
      <cve cvss3="9.8/CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H">CVE-2099-5</cve>
    </advisory>
  </metadata>
  <criteria operator="AND">
    <criterion test_ref="oval:example:tst:1" comment="Oracle Linux 9 is installed"/>
    <criteria operator="OR">
      <criteria operator="AND">
        <criterion test_ref="oval:example:tst:1" comment="Oracle Linux arch is aarch64"/>
        <criteria operator="AND">
          <criterion test_ref="oval:example:tst:1" comment="Module runtime:20 is enabled"/>
          <criteria operator="OR">
            <criteria operator="AND">
              <criterion test_ref="oval:example:tst:1" comment="runtime is earlier than 1:20.1.0-1.module+el9.4.0+1+abcdef12"/>
              <criterion test_ref="oval:example:tst:1" comment="runtime is signed with the Oracle Linux 9 key"/>
            </criteria>
          </criteria>
        </criteria>
      </criteria>
      <criteria operator="AND">
        <criterion test_ref="oval:example:tst:1" comment="Oracle Linux arch is x86_64"/>
        <criteria operator="AND">
          <criterion test_ref="oval:example:tst:1" comment="Module runtime:20 is enabled"/>
          <criteria operator="OR">
            <criteria operator="AND">
              <criterion test_ref="oval:example:tst:1" comment="runtime is earlier than 1:20.1.0-1.module+el9.4.0+1+abcdef12"/>
              <criterion test_ref="oval:example:tst:1" comment="runtime is signed with the Oracle Linux 9 key"/>
            </criteria>
          </criteria>
        </criteria>
      </criteria>
    </criteria>
  </criteria>
</definition>
</definitions>
<tests/>
</oval_definitions>
