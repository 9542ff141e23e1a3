# Turns a record of meson's JSON test log into one line for each GoogleTest case in it:
# "passed", "failed" or "skipped", a tab, and the name of the case with the reason for a skip.

def verdicts: {"       OK ": "passed", "  FAILED  ": "failed", "  SKIPPED ": "skipped"};

# A verdict counts only after its RUN line, since GoogleTest repeats some in its own summary.
def cases:
  foreach (.stdout // "" | split("\n")[]) as $line ({};
    ($line | capture("\\[(?<tag>[ A-Z]{10})\\] (?<name>[^ ,]+)") // {}) as $mark
    | if $mark.tag == " RUN      " then {running: $mark.name, said: []}
      elif $mark.tag == " DISABLED " then
        {done: {outcome: "skipped", name: $mark.name, said: ["disabled"]}}
      elif .running == null then {}
      elif $mark.name == .running and verdicts[$mark.tag] != null then
        {done: {outcome: verdicts[$mark.tag], name: .running, said}}
      elif $line | test(": Skipped$") then .said = []
      else .said = (.said + [$line])[-5:]
      end;
    .done // empty);

def describe:
  if .outcome == "skipped" then "\(.name): \(.said | map(select(. != "")) | join(" "))"
  else .name end;

[cases] as $cases
| ($cases[] | "\(.outcome)\t\($stage) \(describe)"),
  # What the cases cannot show: a crash, a timeout, a leak found at exit, or no cases at all.
  if .result == "OK" then
    select($cases == [])
    | if .stdout // "" | test("Running 0 tests") then "failed\t\($stage) \(.name) has no cases"
      else "passed\t\($stage) \(.name)" end
  elif .result == "SKIP" then "skipped\t\($stage) \(.name): \(.stdout // "" | gsub("\\s+"; " "))"
  elif .result == "FAIL" and .returncode == 1 and any($cases[]; .outcome == "failed") then empty
  else "failed\t\($stage) \(.name): \(.result), exit status \(.returncode)"
  end
