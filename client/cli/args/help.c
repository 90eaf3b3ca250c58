/* Prints the overview and the help of each command. */
#include "client/cli/args/help.h"

#include "client/cli/args/options.h"
#include "client/cli/base/report.h"

enum { OPTION_WIDTH = 26 };

static const char about_files[] =
    "FILE is .npy, .safetensors or delimited text, gzipped or not; - for standard input; or "
    "@NAME.\n"
    "FILE:2, FILE:price and FILE:2-4 pick columns, counted from 1, and FILE:TENSOR a tensor.\n";

static const char about_tables[] =
    "FILE is delimited text, .npy or .safetensors, gzipped or not, or - for standard input.\n"
    "COLUMN is a name, a number counted from 1, or a tensor.\n";

const char *gr_operator_list(uint32_t operators)
{
    static char list[256];
    size_t length = 0;
    for (int op = 0; op < gr_operator_words.count && length < sizeof list; op++)
        if (operators & GR_BIT(op))
            length += (size_t)snprintf(list + length, sizeof list - length, " %s",
                                       gr_word(&gr_operator_words, op));
    return list;
}

bool gr_hint_usage(int command)
{
    return gr_hint("Usage: gpureduce %s %s", gr_command_name(command),
                   gr_command_of(command)->operands);
}

static void print_option(FILE *stream, const gr_option *option)
{
    int width =
        fprintf(stream, "  %s%s%s %s", option->alias ? option->alias : "",
                option->alias ? ", " : "", option->name, option->value ? option->value : "");
    fprintf(stream, "%*s%s%s\n", width < OPTION_WIDTH ? OPTION_WIDTH - width : 1, "", option->help,
            option->dtypes ? gr_dtype_list(option->dtypes) : "");
}

static void print_options(FILE *stream, int command)
{
    static const char *const titles[GR_OPTION_GROUPS] = {
        "Options", "For text that does not explain itself", "General options"};
    for (unsigned group = command ? 0 : GR_GENERAL_OPTIONS; group < GR_OPTION_GROUPS; group++) {
        bool titled = false;
        for (const gr_option *option = gr_options; option->name; option++) {
            if (option->group != group || !gr_option_applies(option, command))
                continue;
            if (!titled)
                fprintf(stream, "\n%s:\n", titles[group]);
            titled = true;
            print_option(stream, option);
        }
    }
}

static void print_overview(FILE *stream)
{
    fputs("gpureduce: scatter, reduce and scan on a GPU that many processes share\n\n"
          "Examples:\n"
          "  seq 100 | gpureduce reduce sum -\n"
          "  gpureduce scatter mean sales.csv:price --index sales.csv:shop\n"
          "  gpureduce groupby sales.csv --by city,year --agg sum:price,count\n"
          "  gpureduce histogram features.npy --bins 20\n"
          "  gpureduce help scatter\n\n"
          "Usage: gpureduce [--socket PATH] COMMAND ...\n\n"
          "Commands:\n",
          stream);
    for (int command = 1; command < GR_COMMAND_LIMIT; command++)
        if (gr_command_of(command))
            fprintf(stream, "  %-11s %s\n", gr_command_name(command), gr_command_summary(command));
    fprintf(stream, "\n%s", about_files);
    print_options(stream, 0);
    fputs("\nExit status: 0 done, 1 input or request refused, 2 wrong usage,\n"
          "3 daemon unreachable or lost.\n",
          stream);
}

void gr_help_print(FILE *stream, int command)
{
    const gr_command *entry = gr_command_of(command);
    if (!entry) {
        print_overview(stream);
        return;
    }
    const char *name = gr_command_name(command);
    fprintf(stream, "gpureduce %s: %s\n\n", name, gr_command_summary(command));
    if (entry->examples)
        fprintf(stream, "Examples:\n%s\n", entry->examples);
    fprintf(stream, "Usage: gpureduce %s %s%s[OPTIONS]\n", name, entry->operands,
            *entry->operands ? " " : "");
    if (GR_COMMAND_BIT(command) & GR_READING_FILES)
        fprintf(stream, "\n%s", command == GPUREDUCE_GROUPBY ? about_tables : about_files);
    if (gr_command_operators(command))
        fprintf(stream, "OP is one of:%s\n", gr_operator_list(gr_command_operators(command)));
    print_options(stream, command);
}
