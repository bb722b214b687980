# SPDX-License-Identifier: MIT
# usage: kernel-doc -man HEADER | awk -v out=DIR -v title=TEXT -f split.awk HEADER -
#
# kernel-doc writes one stream of section 9 pages for the kernel. This splits it
# into DIR/NAME.3, and gives each page the form of a library's: the declaration
# as the synopsis, an ERRORS section, tagged lists, and cross references.

# Lays a function's parameters out under its opening parenthesis, or on lines of
# their own if they would not fit there.
function prototype(text,    indent, parts, count, longest, line, done, i) {
	gsub(/[ \n]+/, " ", text)
	sub(/^PINPOOL_API /, "", text)
	sub(/\( /, "(", text)
	sub(/ $/, "", text)
	indent = index(text, "(")
	count = split(text, parts, ", ")
	line = parts[1]
	sub(/.*\(/, "", parts[1])
	for (i = 1; i <= count; i++)
		if (length(parts[i]) > longest)
			longest = length(parts[i])
	if (indent + longest > 70) {
		done = substr(line, 1, indent) "\n"
		line = "        " substr(line, indent + 1)
		indent = 8
	}
	for (i = 2; i <= count; i++) {
		if (length(line parts[i]) < 69) {
			line = line ", " parts[i]
			continue
		}
		done = done line ",\n"
		line = sprintf("%" indent "s%s", "", parts[i])
	}
	return done line "\n"
}

function put(text) {
	print text >page
}

function refer_to(other) {
	if (other != name && !index(see_also, " " other " "))
		see_also = see_also ".BR " other " (3),\n"
}

# kernel-doc drops the parentheses of the functions that it puts in bold.
function link(text,    done, word) {
	while (match(text, /\\fB[a-z_0-9]+\\fP|\\fI(struct|enum) [a-z_]+\\fP/)) {
		word = substr(text, RSTART + 3, RLENGTH - 6)
		done = done substr(text, 1, RSTART + RLENGTH - 1)
		text = substr(text, RSTART + RLENGTH)
		if (!sub(/.* /, "", word))
			done = done "()"
		if (word ~ /^pinpool_/)
			refer_to(word)
	}
	return done text
}

function end_page() {
	if (!page)
		return
	if (section == "ERRORS")
		put(".PP\nSee\n.BR pinpool (7)\nfor the errors that any call can give.")
	put(".SH SEE ALSO\n" see_also ".BR pinpool (7)")
	close(page)
	page = see_also = ""
}

function start_page(summary,    kind, text) {
	name = summary
	sub(/ \\- .*/, "", name)
	kind = sub(/^(struct|enum) /, "", name) ? "type" : "function"
	sub(/^(struct|enum) /, "", summary)
	text = kind == "type" ? declarations[name] : prototype(declarations[name])
	match(text, name "(\\(| \\{)")
	text = substr(text, 1, RSTART - 1) "\\fB" name "\\fP" \
		substr(text, RSTART + length(name))
	page = out "/" name ".3"
	put(".\\\" SPDX-License-Identifier: MIT")
	put(".\\\" Made by kernel-doc from the comment in the header.")
	put(".TH " toupper(name) " 3 " title " \"Library Functions Manual\"")
	put(".nh\n.ad l\n.SH NAME\n" summary)
	put(".SH LIBRARY\nlibpinpool (\\fBpkg\\-config \\-\\-cflags \\-\\-libs pinpool\\fP)")
	put(".SH SYNOPSIS\n.nf\n.B #include <pinpool.h>\n.PP\n" text ".fi")
}

function start_section(heading) {
	section = heading == "RETURN" ? "RETURN VALUE" : heading
	gap = 0
	fresh = 1
	# A function without parameters has none to describe.
	if (section == "ARGUMENTS" && declarations[name] ~ /\(void\)/)
		section = "SYNOPSIS"
	if (section != "NAME" && section != "SYNOPSIS")
		put(".SH " section)
}

# The header comes first, and gives the declarations.
FNR == NR {
	if (/^PINPOOL_API|^(struct|enum) .*\{/)
		reading = 1
	if (!reading)
		next
	gsub(/\t/, "    ")
	declaration = declaration $0 "\n"
	if (declaration ~ /^PINPOOL_API/ ? /;$/ : /^\};/) {
		match(declaration, /[a-z_0-9]+(\(| \{)/)
		key = substr(declaration, RSTART, RLENGTH)
		sub(/[( ].*/, "", key)
		declarations[key] = declaration
		reading = declaration = ""
	}
	next
}

/^\.TH / { end_page(); next }
/^\.SH / { gsub(/^\.SH |"/, ""); start_section(toupper($0)); next }
section == "NAME" { start_page($0); next }
section == "SYNOPSIS" { next }
/^$/ { gap = !fresh; next }
sub(/^Errors: ?/, "") { start_section("ERRORS"); if (!$0) next }

/^\.IP / {
	split($0, quoted, "\"")
	put(".TP\n." (section == "CONSTANTS" ? "B " : "I ") quoted[2])
	gap = 0
	next
}

# An item of a list, which the comment writes as "* %NAME - text".
/^\* [A-Z0-9_]+ - / {
	put(".TP\n.B " $2)
	sub(/^[^-]*- /, "")
	gap = 0
}

{
	put((gap ? ".PP\n" : "") link($0))
	gap = fresh = 0
}

END { end_page() }
