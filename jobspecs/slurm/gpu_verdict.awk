# Follows the result of a GPU health query through shell, Python and JSON: into variables, functions, files and the
# branches that test it. The input is each file's code after a line "@@ KIND PATH". Prints "gpu-exits PATH" where a
# failing exit depends on the result, and "gpu-drains PATH" where a drain does. QUERY and DRAIN are in the environment.

function names(text, set,    words, count, n) {
  count = split(text, words, /[^a-z0-9_.-]+/)
  for (n = 1; n <= count; n++) if (words[n] in set) return 1
  count = split(text, words, /[^a-z0-9_]+/)
  for (n = 1; n <= count; n++) if (words[n] in set) return 1
  return 0
}

function is_query(text) { return text ~ ENVIRON["QUERY"] }

# Whether the statement's status, or what it assigns, depends on the result.
function has_result(text,    read, reports_only) {
  if (text ~ /\|\| *(true|:)( |$)/ && text !~ /=/) return 0
  if (!python && text ~ /[^&]& *$/) return 0
  read = python || text ~ /[^|]\| *([ef]?grep|jq|awk|python)|\$\(|`|check_cmd_output/
  reports_only = text ~ /(dcgmi|rdci)[^a-z]+health|amd[-_]smi/  # these exit with 0 whatever they show
  if (!read && !pipefail && text ~ /[^|]\|[^|]/) return 0
  if (is_query(text) && (read || !reports_only)) return 1
  if (text ~ /\$\?/) return previous
  if (text ~ /(grep|jq|awk) / && names(text, reports)) return 1
  # A loop that runs every check in a folder.
  if (any_exits && names(text, looped) && text ~ /(^|[|&] )((if|!|bash|sh|timeout [^ ]+) +)*"?\$[{a-z]/) return 1
  if (!python) gsub(/(^| )[a-z_0-9]+=/, " ", text)
  return names(text, results) || names(text, variables)
}

# The statement is reached because the query itself has failed.
function on_failure(text, test) { return test == "" ? failed[depth] : is_query(test) && test !~ /\||!/ && text ~ /\|\|/ }

function fails(    scope) {
  scope = called[depth]
  if (scope != "") results[scope]
  else if (kind == "script") { results[base]; any_exits = 1; found["gpu-exits " path] }
}

function enter(guard, name) {
  depth++
  guarded[depth] = guard || guarded[depth - 1]
  called[depth] = name == "" ? called[depth - 1] : name
  indents[depth] = indent
  failed[depth] = 0
}

function leave() {
  if (previous && called[depth] != called[depth - 1]) fails()
  if (depth) depth--
}

function statement(text,    name, result, test, action, guard, words, n) {
  if (!python && text ~ /^[ \t]*(else|elif)([ \t]|$)/) failed[depth] = 0
  sub(/^[ \t]*((then|do|else)([ \t]+|$))*/, "", text)
  if (text == "") return
  if (!python && text ~ /^(fi|esac|done|[}])([^a-z_]|$)/) return leave()
  if (match(text, /^(def |function )[a-z0-9_-]+( *\(\))?|^[a-z0-9_-]+ *\(\)/) && (!python || text ~ /^def /)) {
    name = substr(text, 1, RLENGTH)
    text = substr(text, RLENGTH + 1)
    gsub(/^(def|function) |[ ()]/, "", name)
    enter(0, name)
    opening = !python && !sub(/^ *[{]/, "", text)
    return python ? 0 : statement(text)
  }
  if (opening && sub(/^[{]/, "", text)) { opening = 0; return statement(text) }
  if (!python && match(text, /(^|\|\||&&) *[{]( |$)/)) {
    name = substr(text, RSTART + RLENGTH)
    test = substr(text, 1, RSTART - 1)
    enter(has_result(test), "")
    failed[depth] = test != "" && on_failure(text, test)
    return statement(name)
  }

  for (n = split(text, words, /[^a-z0-9_-]+/); n; n--) used[words[n]]
  if (text ~ /^for / && split(text, words, " ")) looped[words[2]]
  result = has_result(text)
  if (text ~ /^elif[ (]/ && !python) guarded[depth] = guarded[depth] || result
  else if (python && text ~ /:$/) enter(result || (text ~ /^(else|elif|except)/ && sibling), "")
  else if (!python && text ~ /^(if|case|while|until|for) /) {
    enter(result && text !~ /^for /, "")
    failed[depth] = text ~ /^if +! [^|]*$/ && is_query(text)
  }
  else {
    test = text
    if (!sub(/(\|\||&&)[^|&]*$/, "", test)) test = ""
    guard = guarded[depth] || (test != "" && has_result(test))
    action = test == "" ? text : substr(text, length(test) + 3)
    if ((names(text, drainers) || text ~ ENVIRON["DRAIN"]) && action !~ /^ *(echo|printf|logger|print)[ (][^|]*$/) {
      drainers[called[depth] == "" ? base : called[depth]]
      if (guard && (called[depth] == "" || called[depth] in used)) found["gpu-drains " path]
    }
    if (match(text, /(^|(^local|^export|^readonly|[|&)]) +)[a-z_0-9]+ ?\+?=/)) {
      name = substr(text, RSTART, RLENGTH)
      sub(/ ?\+?=$/, "", name)
      sub(/.* /, "", name)
      if (!guard && !result) { if (!depth || text ~ /=.*(\$[?(]|`)/) delete variables[name] }
      else if (python || called[depth] == "" || text ~ /^local / || text ~ /=.*\$/) variables[name]
      else results[name]  # a flag, which the function's caller may test in another file
    }
    if ((result || is_query(text)) && match(text, /(^|[^2>])> *[^&> ]+/)) {
      name = substr(text, RSTART, RLENGTH)
      gsub(/["}]/, "", name)
      sub(/.*[^a-z0-9_.-]/, "", name)
      if (name != "null") reports[name]
    }
    if ((guard || result) && text ~ /(^|[ .])(exit|return|die|raise)([ (]|$)/) {
      if (text !~ /(exit|return)[ (]+0/) fails()
      else if (!on_failure(text, test)) healthy_left = depth + (test != "")  # what follows runs only after a bad result
    }
    if (result && text ~ /^(\.|source|exec) /) fails()
    if (text ~ /^set -[a-z]*e/) strict = 1
    if (text ~ /^set .*pipefail/) pipefail = 1
    if (result && (strict || kind == "nhc") && test == "" && text !~ /^(local|echo|logger) /) {
      if (kind == "nhc") found["gpu-drains " path]
      else if (is_query(text) || text !~ /\$/) fails()
    }
  }
  previous = result && text !~ /^(echo|logger|printf) [^|]*$|\|\|/
}

function end_file() {
  while (python && depth) leave()
  if (previous && !python) fails()
  split("", variables)
  split("", looped)
  asks = acts = depth = previous = strict = pipefail = healthy_left = guarded[0] = 0
}

function read_line(text,    parts, count, n) {
  if (text ~ /^@@ /) {
    end_file()
    split(text, parts, " ")
    kind = parts[2]; path = parts[3]; base = tolower(path)
    sub(/.*\//, "", base)
    python = kind == "python"
    if (python) kind = "script"
    return
  }
  text = tolower(text)
  if (path ~ /\.json$/) {  # a list of checks, each with its command and what to do when it fails
    count = split(text, parts, /[{]/)
    for (n = 1; n <= count; n++) {
      if (n > 1) asks = acts = 0
      asks = asks || is_query(parts[n]) || names(parts[n], results)
      acts = acts || parts[n] ~ ENVIRON["DRAIN"]
      if (asks && acts) found["gpu-drains " path]
    }
    return
  }
  indent = match(text, /[^ \t]/)
  for (sibling = 0; python && depth && indent <= indents[depth]; leave()) sibling = guarded[depth] || previous
  count = split(text, parts, ";")
  for (n = 1; n <= count; n++) {
    statement(parts[n])
    if (healthy_left > depth) { guarded[depth] = 1; healthy_left = 0 }
  }
}

# Join the lines of a statement.
/^@@ / { continued = brackets = 0; in_python = $2 == "python" }
{ lines[count_of_lines += !continued] = (continued ? lines[count_of_lines] : "") $0 }
in_python { brackets += gsub(/[[({]/, "&") - gsub(/[])}]/, "&") }
{ continued = sub(/\\$/, "", lines[count_of_lines]) || $0 ~ /(\||&&)[ \t]*$/ || brackets > 0 }

END {
  for (round = 1; round <= 5; round++) {  # a name may be used before it is defined
    for (line = 1; line <= count_of_lines; line++) read_line(lines[line])
    end_file()
  }
  for (sign in found) print sign
}
