/* The configuration on stdin. */
#include "config.h"
#include "report.h"
#include "util.h"

#define PROTOCOL "4"

struct config config;

static char *next_field(void)
{
    char *field = NULL;
    size_t size = 0;
    return getdelim(&field, &size, '\0', stdin) > 0 ? field : NULL;
}

static char *required_field(void)
{
    char *field = next_field();
    if (!field)
        stop("failed", "the helper's configuration ends too early");
    return field;
}

static void append(struct strings *strings, char *text)
{
    strings->at = allocate(strings->at, (strings->count + 2) * sizeof(char *));
    strings->at[strings->count++] = text;
    strings->at[strings->count] = NULL;
}

static void set(const char *key, char *value)
{
    static const struct {
        const char *key;
        long long *number;
        const char **text;
        struct strings *strings;
    } settings[] = {
#define NUMBER(name) {#name, .number = &config.name}
#define TEXT(name) {#name, .text = &config.name}
#define STRINGS(name) {#name, .strings = &config.name}
        NUMBER(umask),     NUMBER(nice),      NUMBER(control),     NUMBER(out),
        NUMBER(err),       NUMBER(memory),    NUMBER(fine_device), NUMBER(milliseconds),
        NUMBER(output),    NUMBER(disk),      NUMBER(processes),   NUMBER(paths),
        TEXT(command),     TEXT(cwd),         TEXT(workspace),     TEXT(scratch),
        TEXT(bash),        STRINGS(env),      STRINGS(programs),   STRINGS(inherited),
        STRINGS(readable), STRINGS(twins),    TEXT(layer),         NUMBER(survey),
    };
    for (size_t i = 0; i < COUNT(settings); i++) {
        if (strcmp(key, settings[i].key))
            continue;
        if (settings[i].number)
            *settings[i].number = atoll(value);
        else if (settings[i].text)
            *settings[i].text = value;
        else
            append(settings[i].strings, value);
        return;
    }
    if (strcmp(key, "root") || config.root_count == COUNT(config.roots))
        stop("failed", "the helper cannot take the setting '%.40s'", key);
    struct root *root = &config.roots[config.root_count++];
    root->path = value;
    root->upper = required_field();
    root->work = required_field();
}

void config_read(void)
{
    if (strcmp(required_field(), PROTOCOL))
        stop("failed", "the helper was built from other sources: reinstall inorder");
    for (char *key; (key = next_field());)
        set(key, required_field());
    if (!config.command || !config.cwd || !config.workspace || !config.scratch)
        stop("failed", "the helper's configuration is incomplete");
}
