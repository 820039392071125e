# Completion for utracefs(1).
# shellcheck shell=bash

_utracefs_offer() { mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}"); }
_utracefs_offer_own_processes() { _utracefs_offer -W "$(pgrep -u "$EUID")"; }

# _utracefs_question SUBCOMMAND PREVIOUS
_utracefs_question() {
  local options='--pid --tree --kernel --json --help --'
  case $1 in
    list) options+=' --signatures --lines --files --markers' ;;
    trace) options+=' --duration --output --lines --overhead --stack --hist' ;;
    graph) options+=' --duration --output --lines --overhead --depth --min-time --under' ;;
    profile) options+=' --duration --output --lines --overhead --top' ;;
  esac
  case $1:$2:${COMP_WORDS[COMP_CWORD]} in
    *:-p:* | *:--pid:*) _utracefs_offer_own_processes ;;
    *:-o:* | *:--output:*) _utracefs_offer -f ;;
    *:-d:* | *:--duration:* | *:--hist:* | *:--overhead:* | *:--depth:* | *:--min-time:*) ;;
    *:--under:* | *:--top:*) ;;
    list:*:[!-]*) _utracefs_offer -f ;;
    *) _utracefs_offer -W "$options" ;;
  esac
}

_utracefs() {
  local subcommand=${COMP_WORDS[1]} previous=${COMP_WORDS[COMP_CWORD - 1]} index
  COMPREPLY=()

  for ((index = 2; index < COMP_CWORD; index++)); do
    [[ ${COMP_WORDS[index]} == -- ]] || continue
    if declare -F _command_offset >/dev/null; then
      _command_offset $((index + 1))
    elif [[ $previous == -- ]]; then
      _utracefs_offer -c
    else
      _utracefs_offer -f
    fi
    return
  done

  case $subcommand:$COMP_CWORD:$previous in
    *:1:*) _utracefs_offer -W 'list trace graph profile mount run attach detach enter shell --help --version' ;;
    list:* | trace:* | graph:* | profile:*) _utracefs_question "$subcommand" "$previous" ;;
    attach:*:--tree | detach:*:--tree) _utracefs_offer -d ;;
    attach:2:* | detach:2:*) _utracefs_offer -d -W --tree ;;
    shell:*:--run) _utracefs_offer -c ;;
    shell:*:--pid | attach:[34]:*) _utracefs_offer_own_processes ;;
    shell:2:* | shell:3:--kernel) _utracefs_offer -W '--run --pid --kernel --help' ;;
    mount:*) _utracefs_offer -d -W '--foreground --kernel' ;;
    *:2:*) _utracefs_offer -d ;;
    detach:[34]:*) _utracefs_offer -W "$(awk '{ print $1 + 0 }' "$previous/utracefs/targets" 2>/dev/null)" ;;
    run:* | enter:* | shell:*) _utracefs_offer -W -- ;;
  esac
}

complete -o filenames -F _utracefs utracefs
