/* Parses the command line in two passes. The first finds the command, and the second reads its
 * options and operands. */
#include "client/cli/args/arguments.h"

#include "client/cli/args/help.h"
#include "client/cli/args/suggest.h"
#include "client/cli/base/report.h"

#include <math.h>

typedef struct parser {
    gr_arguments *arguments;
    char **next, **end;
    bool only_operands;        /* "--" has been seen, so no later word is an option. */
    bool seen[GR_MAX_OPTIONS]; /* For each row of gr_options, whether it has been given. */
} parser;

/* "-" and "-:price" are not options: they name standard input. */
static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] && word[1] != ':';
}

static bool matches(const char *name, gr_string_view word)
{
    return name && gr_string_view_take(&word, name) && !word.length;
}

/* Finds an option by its name or alias. Where two rows of the table share a name, it prefers the
 * one that applies to the command. */
static const gr_option *find_option(gr_string_view name, int command)
{
    const gr_option *found = NULL;
    for (const gr_option *option = gr_options; option->name; option++)
        if ((matches(option->name, name) || matches(option->alias, name)) &&
            (!found || gr_option_applies(option, command)))
            found = option;
    return found;
}

static bool hint_help(int command)
{
    return gr_hint("See gpureduce help%s%s.", command ? " " : "",
                   command ? gr_command_name(command) : "");
}

static bool refuse_option(gr_string_view name, int command)
{
    gr_suggestion guess = {.typed = name};
    for (const gr_option *option = gr_options; option->name; option++)
        if (gr_option_applies(option, command))
            gr_suggest(&guess, option->name);
    return gr_misuse("%s has no option %.*s", command ? gr_command_name(command) : "gpureduce",
                     GR_SHOWN(name)) ||
           (guess.best ? gr_hint("Did you mean %s?", guess.best) : hint_help(command));
}

static bool take_option(parser *p, const char *word)
{
    gr_string_view rest = gr_string_view_of(word);
    gr_string_view name = gr_string_view_split(&rest, '=');
    const gr_option *option = find_option(name, p->arguments->command);
    if (!option || !gr_option_applies(option, p->arguments->command))
        return refuse_option(name, p->arguments->command);

    const char *value = rest.at;
    if (!option->value && value)
        return gr_misuse("%s takes no value", option->name);
    if (option->value && !value) {
        if (p->next == p->end || strncmp(*p->next, "--", 2) == 0)
            return gr_misuse("%.*s needs a value: %s", GR_SHOWN(name), option->value);
        value = *p->next++;
    }
    bool *seen = &p->seen[option - gr_options];
    bool repeats = option->repeats & GR_COMMAND_BIT(p->arguments->command);
    if (*seen && option->value && !repeats)
        return gr_misuse("%s is given twice", option->name);
    *seen = true;

    const char *wanted = gr_option_read(option, value, p->arguments);
    return !wanted || gr_misuse("%s is \"%s\", but it must be %s", option->name, value, wanted);
}

static bool set_command(gr_arguments *arguments, const char *word)
{
    gr_suggestion guess = {.typed = gr_string_view_of(word)};
    for (int number = 1; number < GR_COMMAND_LIMIT; number++) {
        const char *name = gr_command_name(number);
        if (matches(name, guess.typed)) {
            arguments->command = number;
            return true;
        }
        gr_suggest(&guess, name);
    }
    gr_failure_set(GR_EXIT_USAGE, "there is no command \"%s\"", word);
    int op = gr_word_find(&gr_operator_words, word, strlen(word));
    if (op >= 0 && (gr_operation(GPUREDUCE_REDUCE)->operators & GR_BIT(op)))
        return gr_hint("Did you mean reduce %s?", word);
    return guess.best ? gr_hint("Did you mean %s?", guess.best) : hint_help(0);
}

/* Finds the command, which must be known before any option can be interpreted. `found` is set to
 * the word that names the command, or to the word "help" if no command follows that. */
static bool find_command(gr_arguments *arguments, char **next, char **end, char ***found)
{
    for (; next < end; next++) {
        if (is_option(*next)) {
            const gr_option *option = find_option(gr_string_view_of(*next), 0);
            next += option && option->value && next + 1 < end;
            continue;
        }
        *found = next;
        if (strcmp(*next, "help") != 0)
            return set_command(arguments, *next);
        arguments->help = true;
    }
    return true;
}

static bool take_operand(gr_arguments *arguments, const char *word)
{
    const gr_command *command = gr_command_of(arguments->command);
    if (arguments->operand_count == GPUREDUCE_MAX_TABLES)
        return gr_misuse("lookup takes at most %d tables", GPUREDUCE_MAX_TABLES);
    if (arguments->operand_count == command->max_operands)
        return gr_misuse("%s does not expect \"%s\"", gr_command_name(arguments->command), word) ||
               gr_hint_usage(arguments->command);
    arguments->operands[arguments->operand_count++] = word;
    return true;
}

bool gr_operator_read(gr_string_view word, int command, gpureduce_operator *found)
{
    uint32_t allowed = gr_command_operators(command);
    int op = gr_word_find(&gr_operator_words, word.at, word.length);
    if (op >= 0 && (allowed & GR_BIT(op))) {
        *found = (gpureduce_operator)op;
        return true;
    }
    gr_suggestion guess = {.typed = word};
    for (op = 0; op < gr_operator_words.count; op++)
        if (allowed & GR_BIT(op))
            gr_suggest(&guess, gr_word(&gr_operator_words, op));
    return gr_misuse("%s has no operator \"%.*s\"", gr_command_name(command), GR_SHOWN(word)) ||
           (guess.best && gr_hint("Did you mean %s?", guess.best)) ||
           gr_hint("OP is one of:%s", gr_operator_list(allowed));
}

static bool apply_missing(gr_arguments *arguments)
{
    gr_missing *missing = &arguments->missing;
    missing->may_skip = GR_SKIPPING & GR_COMMAND_BIT(arguments->command);
    if (missing->skips && gr_command_operators(arguments->command))
        arguments->flags |= GPUREDUCE_SKIP_NAN;
    return !missing->skips || missing->may_skip ||
           gr_misuse("%s folds nothing, so it cannot skip a missing value",
                     gr_command_name(arguments->command)) ||
           gr_hint("Give --missing a value, such as nan, -inf or 0.");
}

static bool assign_operands(gr_arguments *arguments, const gr_operation_info *info)
{
    const char **operand = arguments->operands + (info->operators != 0);
    for (gr_role role = 0; role < GR_OUT; role++)
        if (gr_operand_roles(info) & GR_BIT(role))
            arguments->files[role] = *operand++;
    return !info->operators || gr_operator_read(gr_string_view_of(arguments->operands[0]),
                                                arguments->command, &arguments->op);
}

static bool finish(gr_arguments *arguments)
{
    const gr_command *command = gr_command_of(arguments->command);
    if (arguments->operand_count < command->min_operands)
        return gr_misuse("%s needs %s", gr_command_name(arguments->command), command->operands) ||
               hint_help(arguments->command);
    if (arguments->dialect.header && arguments->dialect.no_header)
        return gr_misuse("give --header or --no-header, not both");
    if (arguments->persist && arguments->no_persist)
        return gr_misuse("give --persist or --no-persist, not both");
    const gr_operation_info *info = gr_operation(arguments->command);
    return apply_missing(arguments) && (!info || assign_operands(arguments, info));
}

bool gr_arguments_read(gr_arguments *arguments, int count, char **words)
{
    *arguments = (gr_arguments){0};
    parser p = {.arguments = arguments, .next = words, .end = words + count};
    char **command = NULL;
    if (!find_command(arguments, p.next, p.end, &command))
        return false;
    /* Every group of a groupby has rows, so a 0 there would pass for a result. */
    if (arguments->command == GPUREDUCE_GROUPBY)
        arguments->fill = NAN;
    while (p.next < p.end) {
        const char *word = *p.next++;
        bool done = true;
        if (!p.only_operands && strcmp(word, "--") == 0)
            p.only_operands = true;
        else if (!p.only_operands && is_option(word))
            done = take_option(&p, word);
        else if (arguments->command && p.next - 1 > command && !arguments->help)
            done = take_operand(arguments, word);
        if (!done)
            return false;
    }
    return arguments->help || arguments->version || !arguments->command || finish(arguments);
}
