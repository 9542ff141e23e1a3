# Draws the samples of scripts/demo: as bars redrawn in place if `live`, and otherwise as rows.
# A sample is: microseconds, the bytes so far on each plane, those through `spine`, and an event.

function describe(event, words) {
  split(event, words, " ")
  return words[2] (words[1] == "down" ? " fails" : " is repaired")
}

function draw_row(i) {
  if (NR == 2) {
    printf "%6s", "time"
    for (i = 0; i < planes; i++) printf " %7s", "plane" i
    printf " %8s %10s\n", "total", spine
  }
  printf "%5.1fs", now / 1e6
  for (i = 0; i < planes; i++) printf " %7.2f", rate[i]
  printf " %8.2f %10.3f%s\n", total, rate[planes], event == "" ? "" : "  <- " describe(event)
}

function draw_bar(name, gbps, bar) {
  bar = sprintf("%" WIDTH "s", "")
  gsub(/ /, "#", bar)
  bar = substr(bar, 1, peak > 0 ? int(WIDTH * gbps / peak + 0.5) : 0)
  printf "\033[K  %-10s %8.3f \033[%dm%s\033[0m\n", name, gbps, state[name] == "down" ? 31 : 32,
         state[name] == "down" ? bar " DOWN" : bar
}

function draw_bars(i) {
  if (drawn) printf "\033[%dA", drawn
  for (i = 0; i < planes; i++) draw_bar("plane:" i, rate[i])
  printf "\033[K  %-10s %8.3f at %.1f s\n\n", "total", total, now / 1e6
  draw_bar(spine, rate[planes])
  if (event != "") history[++events] = sprintf("  %4.1f s  %s", now / 1e6, describe(event))
  print ""
  for (i = 1; i <= events; i++) print history[i]
  drawn = planes + 4 + events
}

BEGIN { FS = "\t"; WIDTH = 50 }

{
  planes = NF - 3
  event = $NF
  total = 0
  for (i = 0; i <= planes; i++) {
    if (NR > 1) rate[i] = ($(i + 2) - bytes[i]) * 8 / (($1 - now) * 1000)
    bytes[i] = $(i + 2)
    if (i < planes) total += rate[i]
    if (rate[i] > peak) peak = rate[i]
  }
  now = $1
  if (NR > 1 && live) draw_bars()
  if (NR > 1 && !live) draw_row()
  if (split(event, words, " ") == 2) state[words[2]] = words[1]
  fflush()
}
