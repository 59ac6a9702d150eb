/* Executing programs. */
#include "programs.h"
#include "files.h"
#include "jail.h"
#include "kinds.h"
#include "report.h"
#include "tracee.h"
#include "tree.h"
#include "util.h"
#include "walk.h"

#include <elf.h>
#include <sys/xattr.h>

#define INTERPRETER_DEPTH 5
#define ARGUMENT_BYTES (1 << 16)

static bool elf_interpreter(int fd, const char *head, char into[PATH_MAX])
{
    Elf64_Ehdr header;
    memcpy(&header, head, sizeof header);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64)
        barrier("the command ran a program of another architecture");
    for (unsigned i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        off_t offset = (off_t)(header.e_phoff + i * sizeof segment);
        if (pread(fd, &segment, sizeof segment, offset) != sizeof segment)
            return false;
        if (segment.p_type == PT_INTERP) {
            memset(into, 0, PATH_MAX);
            return pread(fd, into, PATH_MAX - 1, (off_t)segment.p_offset) > 0;
        }
    }
    return false;
}

/* The kernel opens a script's interpreter and the dynamic loader without a system call. */
static bool find_interpreter(const struct node *node, char into[PATH_MAX])
{
    char head[257] = "";
    int fd = openat(jail.view, view_path(node), O_RDONLY | O_NONBLOCK);
    if (fd < 0 || read(fd, head, sizeof head - 1) < 0)
        barrier("the command ran %s, which cannot be read", node->path);
    if (fgetxattr(fd, "security.capability", NULL, 0) > 0)
        barrier("the command ran %s, which has capabilities", node->path);
    bool found = false;
    if (starts_with(head, "#!")) {
        const char *start = head + 2 + strspn(head + 2, " \t");
        *(char *)mempcpy(into, start, strcspn(start, " \t\n")) = '\0';
        found = true;
    } else if (starts_with(head, ELFMAG)) {
        found = elf_interpreter(fd, head, into);
    } else if (memchr(head, '\0', node->base.stx_size < 80 ? node->base.stx_size : 80)) {
        barrier("the command ran %s, whose format is unknown", node->path);
    }
    close(fd);
    return found;
}

/* The arguments after the first, one to a line. */
static const char *arguments(const struct call *call, uint64_t argv)
{
    static char text[ARGUMENT_BYTES];
    size_t used = 0;
    for (uint64_t pointer; peek(call, argv += 8, &pointer, 8) && pointer;) {
        if (used + 2 >= sizeof text ||
            !peek_string(call, pointer, text + used, sizeof text - used - 1))
            return "-*"; /* too long to tell: policy.py assumes the worst */
        used += strlen(text + used);
        text[used++] = '\n';
    }
    text[used] = '\0';
    return text;
}

void on_exec(struct call *call, int directory, uint64_t path, uint64_t argv, int flags)
{
    struct place place = walk_argument(call, directory, path, flags);
    char name[PATH_MAX] = "";
    peek_string(call, path, name, sizeof name);
    name[sizeof name - 1] = '\0';
    if (!place.node && (!*name || within(name, "/proc") || within(name, "/dev")))
        barrier("the command ran a program that has no path");
    for (int depth = 0; depth <= INTERPRETER_DEPTH; depth++) {
        if (!IS(REG, place) || !(place.status.stx_mode & 0111))
            return;
        struct node *node = place.node;
        if (place.status.stx_mode & (S_ISUID | S_ISGID))
            barrier("the command ran %s, which is setuid or setgid", node->path);
        char kind = kind_of(node->path);
        if (kind == 'n' || kind_of(name) == 'n')
            soft_barrier("the command ran %s, whose purpose is the time or the machine's state",
                         name);
        kinds_executed |= KIND(kind);
        read_contents(node);
        report("program", node->path, strchr("sfm", kind) ? arguments(call, argv) : "");
        if (!find_interpreter(node, name))
            return;
        place = walk(call, AT_FDCWD, name, true);
    }
}
