/* A run's files are in the scratch folder, and a real run's are where it names them. The two places
 * can have different room and different limits, and the tracer sees no call's outcome. So a run is
 * cut short if it asked for enough to have met a limit of either. */
#include "space.h"
#include "jail.h"
#include "report.h"
#include "util.h"

#include <sys/statvfs.h>

#define MARGIN_BYTES (1ULL << 20)
#define MARGIN_INODES 16
#define SURE_FILE_BYTES (1ULL << 40) /* every file system that we accept takes these */
#define SURE_ATTRIBUTE_BYTES 2048

static uint64_t claimed, files; /* the bytes are those that no `write` counts */
static bool is_written[COUNT(config.roots)];

static bool is_elsewhere(const struct node *node)
{
    struct stat scratch;
    if (!node || !node->root)
        return false;
    const struct statx *root = &node->root->node->base;
    return stat(config.layer, &scratch) ||
           scratch.st_dev != makedev(root->stx_dev_major, root->stx_dev_minor);
}

static void claim(uint64_t bytes)
{
    claimed = claimed + bytes < claimed ? UINT64_MAX : claimed + bytes;
}

/* The overlay copies a whole file before the first change to it. */
void space_note_write(const struct node *node)
{
    is_written[node->root - config.roots] = true;
    if (node->flags & DIRTY)
        return;
    files++;
    if (!node->error && !(node->flags & INHERITED))
        claim(node->base.stx_blocks * 512);
}

/* The overlay's own attributes take some of the room for them, even on one file system. */
void space_note_attribute(struct place place, size_t size)
{
    if (!EXISTS(place) || !size)
        return;
    struct node *node = place.node;
    if (is_elsewhere(node) || (node->attribute_bytes += size + 64) > SURE_ATTRIBUTE_BYTES)
        cut_short("the scratch folder may have other room for the attributes of %s", node->path);
}

static bool may_be_elsewhere(struct place place)
{
    for (size_t i = 0; !place.node && i < config.root_count; i++) /* it has no name to tell by */
        if (is_written[i] && is_elsewhere(config.roots[i].node))
            return true;
    return is_elsewhere(place.node);
}

void space_note_size(struct place place, uint64_t size)
{
    if (size >= SURE_FILE_BYTES && may_be_elsewhere(place))
        cut_short("the scratch folder may have another limit on the size of a file");
}

void on_fallocate(struct call *call, struct place place)
{
    if (call->arg[1] && may_be_elsewhere(place))
        cut_short("the scratch folder may not allocate space as the real one does");
    space_note_size(place, call->arg[2] + call->arg[3]);
    claim(call->arg[3]);
}

/* PID 1 has reaped every process, and so has their counts. Those include pipes. */
static uint64_t bytes_written(void)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/io", jail.init);
    unsigned long long bytes = 0;
    FILE *counts = fopen(path, "r");
    if (counts && fscanf(counts, "rchar: %*u wchar: %llu", &bytes) != 1)
        bytes = 0;
    if (counts)
        fclose(counts);
    return bytes;
}

static void require_room(const char *path)
{
    struct statvfs space;
    if (statvfs(path, &space))
        cut_short("cannot measure the room in %s: %m", path);
    if ((space.f_blocks && space.f_bavail * space.f_frsize < claimed) ||
        (space.f_files && space.f_favail < files + MARGIN_INODES))
        cut_short("the disk that holds %s may have been too small for the run", path);
}

void space_report(void)
{
    claim(bytes_written() + MARGIN_BYTES);
    bool wrote = false;
    for (size_t i = 0; i < config.root_count; i++) {
        if (is_written[i])
            require_room(config.roots[i].path);
        wrote |= is_written[i];
    }
    if (wrote)
        require_room(config.scratch);
}
