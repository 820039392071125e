# Completion for utracefs(1).
# shellcheck shell=bash

_utracefs_offer() { mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}"); }
_utracefs_offer_own_processes() { _utracefs_offer -W "$(pgrep -u "$EUID")"; }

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
    *:1:*) _utracefs_offer -W 'mount run attach detach enter shell --help --version' ;;
    shell:*:--run) _utracefs_offer -c ;;
    shell:*:--pid | attach:3:*) _utracefs_offer_own_processes ;;
    shell:2:*) _utracefs_offer -W '--run --pid --help' ;;
    mount:*) _utracefs_offer -d -W '--foreground' ;;
    *:2:*) _utracefs_offer -d ;;
    detach:3:*) _utracefs_offer -W "$(awk '{ print $1 + 0 }' "$previous/utracefs/targets" 2>/dev/null)" ;;
    run:* | enter:* | shell:*) _utracefs_offer -W -- ;;
  esac
}

complete -o filenames -F _utracefs utracefs
