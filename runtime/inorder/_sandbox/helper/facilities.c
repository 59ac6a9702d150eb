/* Facilities that programs open at their start and hardly use. The barrier stands at the use. */
#include "facilities.h"
#include "report.h"
#include "tracee.h"

#include <linux/io_uring.h>
#include <sys/fanotify.h>
#include <sys/mman.h>

/* With these alone, a ring has entries of the plain size in the kernel's memory, and takes them
 * only in io_uring_enter. Most are newer than the oldest headers that we build with. */
enum {
    PLAIN_RING = 1 << 3 /* CQSIZE */ | 1 << 4 /* CLAMP */ | 1 << 7 /* SUBMIT_ALL */ |
                 1 << 8 /* COOP_TASKRUN */ | 1 << 9 /* TASKRUN_FLAG */ |
                 1 << 12 /* SINGLE_ISSUER */ | 1 << 13 /* DEFER_TASKRUN */ |
                 1 << 16 /* NO_SQARRAY */
};

/* Where every ring keeps its head, tail and size. */
static struct io_sqring_offsets offsets;

void on_ring_setup(struct call *call)
{
    struct io_uring_params wanted, ours = {0};
    if (!peek(call, call->arg[1], &wanted, sizeof wanted))
        return;
    if (wanted.flags & ~(unsigned)PLAIN_RING)
        barrier("the command set up an io_uring with flags %#x, which cannot be traced",
                wanted.flags);
    if (offsets.ring_entries)
        return;
    int ring = (int)syscall(SYS_io_uring_setup, 1, &ours);
    if (ring < 0) { /* the machine has them turned off */
        answer(call, -errno);
        return;
    }
    offsets = ours.sq_off;
    close(ring);
}

/* Entries stay in their slots, so looking at every slot also finds any that another thread added
 * after our last look. Returns the first operation that is not harmless, or 0, which is a no-op. */
static unsigned first_real_operation(int ring, unsigned count)
{
    size_t size = count * sizeof(struct io_uring_sqe);
    struct io_uring_sqe *entries = mmap(NULL, size, PROT_READ, MAP_SHARED, ring, IORING_OFF_SQES);
    if (entries == MAP_FAILED)
        incomplete("cannot read the entries of an io_uring: %m");
    unsigned found = 0;
    for (unsigned i = 0; i < count && !found; i++)
        found = entries[i].opcode == IORING_OP_EPOLL_CTL ? 0 : entries[i].opcode;
    munmap(entries, size);
    return found;
}

void on_ring_enter(struct call *call)
{
    char link[PATH_MAX], name[24];
    unsigned submitted = (unsigned)call->arg[1];
    snprintf(name, sizeof name, "fd/%d", (int)call->arg[0]);
    if (!submitted || !tracee_link(call, name, link) || strcmp(link, "anon_inode:[io_uring]"))
        return; /* the kernel will take no entry */
    int ring = tracee_fd(call, (int)call->arg[0]);
    size_t page = (size_t)getpagesize();
    unsigned *header = mmap(NULL, page, PROT_READ, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    if (header == MAP_FAILED)
        incomplete("cannot read an io_uring: %m");
    unsigned ready = __atomic_load_n(&header[offsets.tail / 4], __ATOMIC_ACQUIRE) -
                     header[offsets.head / 4];
    unsigned operation = first_real_operation(ring, header[offsets.ring_entries / 4]);
    munmap(header, page);
    close(ring);
    if (operation)
        barrier("the command used io_uring for operation %u, which cannot be traced", operation);
    if (submitted > ready)
        barrier("the command gave io_uring entries that were not ready, which cannot be traced");
}

/* What a group may be depends on powers that a namespace lacks, so we make it. It has no marks. */
void on_fanotify_init(struct call *call)
{
    int group = fanotify_init((unsigned)call->arg[0], (unsigned)call->arg[1]);
    if (group < 0)
        answer(call, -errno);
    else
        lend(call, group, call->arg[0] & FAN_CLOEXEC);
}
