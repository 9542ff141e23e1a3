# shellcheck shell=bash
# Completes spraynic's commands, options and values in bash. Where it offers nothing, bash offers
# files.

# The keys are commands, such as "spraynic fabric up". Those of the values end in an option.
declare -gA _spraynic_options=() _spraynic_operands=() _spraynic_values=()

_spraynic() {
  local line=${COMP_LINE:0:COMP_POINT} command=spraynic option='' operands=0 dashes='' word words
  local current=${line##*[[:space:]]} offer=()
  # COMP_WORDS would cut a SPEC at each : and =.
  read -ra words <<<"${line%"$current"}"
  for word in "${words[@]:1}"; do
    if [[ -n $option ]]; then
      option=
    elif [[ $command == 'spraynic run' && ($word != -* || -n $dashes) ]]; then
      return 0 # The rest belongs to the program.
    elif [[ $word == -- ]]; then
      dashes=yes
    elif [[ -n ${_spraynic_values["$command $word"]+set} ]]; then
      option=$word
    elif [[ -n ${_spraynic_options["$command $word"]+set} ]]; then
      command+=" $word"
    elif [[ $word != -* ]]; then
      operands=$((operands + 1))
    fi
  done
  if [[ -z $option && $current == --*=* ]]; then
    option=${current%%=*} current=${current#*=}
  fi

  if [[ -n $option ]]; then
    offer=(-W "${_spraynic_values["$command $option"]-}")
  elif [[ $current == -* ]]; then
    offer=(-W "${_spraynic_options[$command]}")
  elif [[ $command == 'spraynic run' && $current != */* ]]; then
    offer=(-c)
  elif ((operands == 0)); then
    offer=(-W "${_spraynic_operands[$command]}")
  fi
  mapfile -t COMPREPLY < <(compgen "${offer[@]}" -- "$current")
}

complete -o default -F _spraynic spraynic
