/* Directory listings. An overlay lists new names last, where a real ext4 directory has them in
 * hash order. There the tracer answers getdents itself, by merging the two layers on the hash. */
#include "listing.h"
#include "config.h"
#include "kinds.h"
#include "report.h"
#include "tracee.h"
#include "tree.h"
#include "util.h"
#include "waits.h"
#include "walk.h"

#include <dirent.h>
#include <linux/magic.h>
#include <stddef.h>
#include <sys/vfs.h>

#define END_POSITION INT64_MAX

struct entry {
    int64_t position; /* 0 for the first entry, until it is needed */
    uint64_t inode;
    unsigned char type;
    char *name;
};

struct listing {
    struct entry *entries;
    size_t count;
    bool hashed; /* in an order that depends on the names alone */
};

static bool is_dot(const char *name)
{
    return !strcmp(name, ".") || !strcmp(name, "..");
}

static struct listing read_listing(const char *path)
{
    struct listing listing = {0};
    DIR *directory = opendir(path);
    if (!directory)
        return listing;
    struct statfs filesystem;
    listing.hashed = !fstatfs(dirfd(directory), &filesystem) &&
                     filesystem.f_type == EXT4_SUPER_MAGIC;
    int64_t position = 0;
    size_t room = 0;
    for (struct dirent *entry; (errno = 0, entry = readdir(directory)); position = entry->d_off) {
        if (listing.count == room)
            listing.entries = allocate(listing.entries, (room += room + 16) * sizeof(struct entry));
        listing.entries[listing.count++] =
            (struct entry){position, entry->d_ino, entry->d_type, format("%s", entry->d_name)};
        listing.hashed &= entry->d_off > position;
    }
    if (errno)
        incomplete("cannot list %s: %m", path);
    listing.hashed &= position == END_POSITION;
    closedir(directory);
    return listing;
}

static char type_letter(struct node *directory, const struct entry *entry)
{
    unsigned type = entry->type;
    if (type == DT_UNKNOWN)
        type = IFTODT(tree_child(directory, entry->name)->base.stx_mode);
    return type == DT_DIR ? 'd' : type == DT_REG ? 'f' : type == DT_LNK ? 'l' : 'o';
}

void list(struct node *directory)
{
    if (directory->listing || directory->error || !S_ISDIR(directory->base.stx_mode))
        return;
    tree_check_events();
    struct listing *listing = directory->listing = allocate(NULL, sizeof *listing);
    *listing = (struct listing){0};
    if (tree_is_real_directory(directory)) {
        tree_guard(directory);
        *listing = read_listing(directory->path);
        if (!listing->count)
            incomplete("cannot list %s: %m", directory->path);
    }
    char *text = NULL;
    size_t size;
    FILE *names = open_memstream(&text, &size);
    if (!names)
        cut_short("the tracer ran out of memory");
    for (size_t i = 0; i < listing->count; i++) {
        const struct entry *entry = &listing->entries[i];
        if (!is_dot(entry->name))
            fprintf(names, "%c%s/", type_letter(directory, entry), entry->name);
    }
    fclose(names);
    report("list", directory->path, text);
    free(text);
}

/* A listing gives each entry's successor's position. The first one's is found by bisection. */
static void locate_first(const char *path, struct listing *listing)
{
    struct entry *first = listing->entries;
    if (listing->count < 2 || first->position || is_dot(first->name))
        return;
    int fd = open(path, O_RDONLY | O_DIRECTORY);
    for (int64_t beyond = first[1].position; beyond - first->position > 1;) {
        int64_t middle = first->position + (beyond - first->position) / 2;
        _Alignas(struct dirent64) char buffer[512];
        ssize_t size = lseek(fd, middle, SEEK_SET) < 0 ? -1 : getdents64(fd, buffer, sizeof buffer);
        if (size > 0 && !strcmp(buffer + offsetof(struct dirent64, d_name), first->name))
            first->position = middle;
        else
            beyond = middle;
    }
    close(fd);
}

static bool is_layered(const struct node *directory, const char *name)
{
    const struct node *child = tree_find(directory, name);
    return child && child->flags & (DIRTY | INHERITED);
}

static bool is_shadowed(const struct node *directory, const char *upper, const char *name)
{
    char path[3 * PATH_MAX];
    if (!is_layered(directory, name))
        return false;
    snprintf(path, sizeof path, "%s/%s", upper, name);
    return !faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW);
}

/* Appends an entry to a getdents64 buffer, if it fits. */
static bool pack(char *buffer, size_t room, size_t *used, const struct entry *entry)
{
    size_t header = offsetof(struct dirent64, d_name);
    size_t size = (header + strlen(entry->name) + 8) & ~(size_t)7;
    if (*used + size > room)
        return false;
    struct dirent64 fields = {entry->inode, entry->position + 1, (unsigned short)size, entry->type,
                              ""};
    memset(buffer + *used, 0, size);
    memcpy(buffer + *used, &fields, header);
    strcpy(buffer + *used + header, entry->name);
    *used += size;
    return true;
}

static void answer_merged(struct call *call, struct node *directory, struct listing *upper,
                          const char *upper_folder)
{
    static char buffer[1 << 16];
    size_t room = (uint32_t)call->arg[2] < sizeof buffer ? (uint32_t)call->arg[2] : sizeof buffer;
    int fd = tracee_fd(call, (int)call->arg[0]);
    int64_t cursor = lseek(fd, 0, SEEK_CUR);
    const struct listing *real = directory->listing;
    size_t used = 0, r = 0, u = 0;
    bool full = false;
    while (cursor >= 0 && !full && (r < real->count || u < upper->count)) {
        bool from_real = r < real->count && (u == upper->count || real->entries[r].position <
                                                                      upper->entries[u].position);
        const struct entry *entry = from_real ? &real->entries[r++] : &upper->entries[u++];
        if (entry->position < cursor)
            continue;
        if (from_real ? is_shadowed(directory, upper_folder, entry->name)
                      : entry->type == DT_CHR || !is_layered(directory, entry->name))
            continue;
        if (!(full = !pack(buffer, room, &used, entry)))
            cursor = entry->position + 1;
    }
    if (cursor >= 0) { /* otherwise the descriptor cannot be listed, and the kernel says so */
        if (lseek(fd, full ? cursor : END_POSITION, SEEK_SET) < 0)
            incomplete("cannot seek in %s: %m", directory->path);
        answer(call, !used && full                              ? -EINVAL
                     : poke(call, call->arg[1], buffer, used) ? (long)used
                                                                : -EFAULT);
    }
    close(fd);
}

/* Whether new names can be placed where the real directory will have them. */
static bool has_hash_order(const struct root *root)
{
    static enum { UNKNOWN, NO, YES } known[COUNT(config.roots)];
    size_t index = (size_t)(root - config.roots);
    if (known[index] == UNKNOWN) {
        struct stat upper;
        struct statfs filesystem;
        const struct statx *real = &root->node->base;
        bool same = !stat(root->upper, &upper) &&
                    upper.st_dev == makedev(real->stx_dev_major, real->stx_dev_minor);
        bool ext4 = !statfs(root->upper, &filesystem) && filesystem.f_type == EXT4_SUPER_MAGIC;
        known[index] = same && ext4 ? YES : NO;
    }
    return known[index] == YES;
}

void on_getdents(struct call *call)
{
    struct place place = walk_fd(call, (int)call->arg[0]);
    if (!IS(DIR, place))
        return;
    struct node *directory = place.node;
    list(directory);
    waits_note_look(directory);
    if (!directory->root)
        return;
    bool layered = directory->error || directory->flags & (CHANGED | LAYER_TIMES | OPAQUE);
    bool merged = tree_is_real_directory(directory) && !tree_was_replaced(directory, &place.status);
    bool ordered = has_hash_order(directory->root) && (!merged || directory->listing->hashed);
    if (layered && !ordered)
        report("disordered", directory->path, (char[]){program_kind(call), '\0'});
    if (!merged || !ordered)
        return;

    char path[2 * PATH_MAX];
    struct listing upper = read_listing(upper_path(directory, path));
    if (upper.count ? !upper.hashed : errno != ENOENT)
        incomplete("cannot merge the listing of %s", directory->path);
    if (upper.count > 2) {
        locate_first(path, &upper);
        locate_first(directory->path, directory->listing);
    }
    answer_merged(call, directory, &upper, path);
    for (size_t i = 0; i < upper.count; i++)
        free(upper.entries[i].name);
    free(upper.entries);
}
