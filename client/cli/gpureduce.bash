# Bash completion for gpureduce. Commands, operators and options come from its help, and names from
# the daemon, so this script need not change when the program does.
# shellcheck shell=bash

# Offers the words of $1 that continue the current one. They are never expanded: a name in the
# daemon may be another user's text.
_gpureduce_offer() {
    local word
    while IFS= read -r word; do
        if [[ -n $word && $word == "$current"* && $word != *[^[:alnum:]@/._+-]* ]]; then
            COMPREPLY+=("${word#"$typed"}")
        fi
    done <<<"${1// /$'\n'}"
}

_gpureduce_names() {
    timeout 2 "$program" ${socket:+--socket "$socket"} ls 2>/dev/null |
        awk -v mark="$1" 'NR > 1 && NF == 7 { print mark $7 }'
}

# Offers each operator, with $1 before it.
_gpureduce_operators() {
    local operator operators
    read -ra operators < <(sed -n 's/^OP is one of: //p' <<<"$help")
    for operator in "${operators[@]}"; do
        [[ $1$operator == "$current"* ]] && COMPREPLY+=("${1#"$typed"}$operator")
    done
}

_gpureduce_files() {
    if [[ $current == @* ]]; then
        _gpureduce_offer "$(_gpureduce_names @)"
    else
        compopt -o default 2>/dev/null || true
    fi
}

# Prints the name that the help gives to an option's value, or nothing if it takes none.
_gpureduce_value() {
    [[ $1 == -[-ko]* && $1 != *[^[:alnum:]-]* ]] &&
        sed -En "s/^  (-., )?$1(, --[a-z]+)? ([^ ]+) .*/\3/p" <<<"$help"
}

_gpureduce() {
    local program=${1/#\~/$HOME} current='' typed='' command='' socket='' help value operands=0 i
    local -a words
    # COMP_WORDS is split at @ and at colons, so the line is split again here.
    read -ra words <<<"${COMP_LINE:0:COMP_POINT}"
    if [[ ${COMP_LINE:COMP_POINT-1:1} != ' ' ]]; then
        current=${words[-1]}
        unset 'words[-1]'
    fi
    typed=${current%"$2"}
    COMPREPLY=()

    help=$("$program" help 2>/dev/null)
    for ((i = 1; i < ${#words[@]}; i++)); do
        if [[ ${words[i]} == -[!:]* ]]; then
            [[ ${words[i]} == --socket ]] && socket=${words[i + 1]-}
            [[ -n $(_gpureduce_value "${words[i]}") ]] && ((++i))
        elif [[ -n $command ]]; then
            ((++operands))
        elif [[ ${words[i]} != help ]]; then
            command=${words[i]}
            help=$("$program" help "$command" 2>/dev/null)
        fi
    done

    value=$(_gpureduce_value "${words[-1]}")
    case $value in
    FILE | PATH) _gpureduce_files ;;
    T) _gpureduce_offer "$(sed -En 's/,//g; s/^  --dtype T .*(:| to) (.*) or /\2 /p' <<<"$help")" ;;
    S) _gpureduce_offer 'comma semicolon tab space none' ;;
    OP:*) _gpureduce_operators "${current%"${current##*,}"}" ;;
    'skip|V') _gpureduce_offer skip ;;
    *'|'*) _gpureduce_offer "${value//|/ }" ;;
    ?*) ;;
    *)
        if [[ $current == -* ]]; then
            _gpureduce_offer "$(sed -En 's/^  (-., )?(--[a-z-]+).*/\2/p' <<<"$help")"
        elif [[ -z $command ]]; then
            _gpureduce_offer "help $(sed -En '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p' <<<"$help")"
        elif ((operands == 0)) && [[ $help == *"Usage: gpureduce $command OP "* ]]; then
            _gpureduce_operators ''
        elif ((operands == 0)) && [[ $help == *"Usage: gpureduce $command NAME"* ]]; then
            _gpureduce_offer "$(_gpureduce_names '')"
        elif [[ $help == *"Usage: gpureduce $command "?(\[)"NAME..."* ]]; then
            _gpureduce_offer "$(_gpureduce_names '')"
        else
            _gpureduce_files
        fi
        ;;
    esac
}

complete -F _gpureduce gpureduce
