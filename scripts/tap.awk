# SPDX-License-Identifier: MIT
# Judges one program's TAP output, given its name, exit status and seconds.
# Whatever is shown of the output is indented, so that it cannot pass for the
# verdict, which scripts/run-tests adds up.

{ output[NR] = $0 }

/^1\.\.[0-9]+/ {
	planned += substr($1, 4)
	has_plan = 1
	if (toupper($0) ~ /^1\.\.0 *# *SKIP/) {
		skipped_whole = 1
		skips = skips "    " $0 "\n"
	}
	next
}

# cmocka has no place for the reason of a skip but the line before.
/^(not )?ok( |$)/ {
	if (toupper($0) ~ /# *SKIP/) {
		skipped++
		sub(/^(not )?ok [0-9]* *(- )?/, "")
		skips = skips "    " $0 (last == "" ? "" : ": " last) "\n"
	} else if ($1 == "ok") {
		passed++
	} else {
		failed++
	}
	last = ""
	next
}

/^Bail out!/ { bailed = 1 }
{ last = $0 }

END {
	results = passed + failed + skipped
	if (status == 124)
		fault = "timed out"
	else if (!results && !skipped_whole)
		fault = "reported nothing, and exited with status " status
	else if (bailed)
		fault = "bailed out"
	else if (!has_plan || planned != results)
		fault = "planned " planned + 0 " tests, reported " results \
			" and exited with status " status
	else if (status && !failed)
		fault = "exited with status " status
	failed += fault != ""
	skipped += skipped_whole

	if (failed || ENVIRON["PINPOOL_TEST_VERBOSE"])
		for (i = 1; i <= NR; i++)
			print "    " output[i]
	else
		printf "%s", skips
	if (fault != "")
		print "    " name " " fault
	printf "%s %s: %d ok, %d bad, %d skipped, %d s\n",
		failed ? "FAIL" : "PASS", name, passed, failed, skipped, seconds
}
