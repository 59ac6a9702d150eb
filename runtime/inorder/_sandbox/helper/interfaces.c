/* The network interfaces. The sandbox has only a loopback, so questions go to the host, whose
 * interfaces are reported to be validated by their value. A routing socket that we lend cannot
 * change the host: the kernel wants that power of the sender too, and the sandbox lacks it. */
#include "interfaces.h"
#include "report.h"
#include "tracee.h"
#include "util.h"

#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static struct lent {
    char *link; /* as /proc shows its descriptors */
    bool asked;
    struct lent *next;
} *lent;
static bool reported;

static void add_dump(FILE *into, int fd, unsigned short type)
{
    struct {
        struct nlmsghdr header;
        struct rtgenmsg body;
    } request = {.header = {sizeof request, type, NLM_F_REQUEST | NLM_F_DUMP, 0, 0}};
    if (send(fd, &request, sizeof request, 0) < 0)
        incomplete("cannot ask for the network interfaces: %m");
    _Alignas(struct nlmsghdr) static char buffer[1 << 16];
    for (;;) {
        ssize_t size = recv(fd, buffer, sizeof buffer, 0);
        if (size <= 0)
            incomplete("cannot ask for the network interfaces: %m");
        for (struct nlmsghdr *m = (void *)buffer; NLMSG_OK(m, size); m = NLMSG_NEXT(m, size)) {
            if (m->nlmsg_type == NLMSG_DONE || m->nlmsg_type == NLMSG_ERROR)
                return;
            fwrite(m, 1, NLMSG_ALIGN(m->nlmsg_len), into);
        }
    }
}

/* The messages must agree with `machine.of_interfaces`. */
static void report_interfaces(void)
{
    char *messages;
    size_t size;
    FILE *stream = open_memstream(&messages, &size);
    if (!stream)
        cut_short("the tracer ran out of memory");
    int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    add_dump(stream, fd, RTM_GETLINK);
    add_dump(stream, fd, RTM_GETADDR);
    close(fd);
    fclose(stream);
    report_bytes("interfaces", "", messages, size);
    report("kernel", "the network interfaces", ""); /* their counters are not part of the value */
    free(messages);
    reported = true;
}

void on_routing_socket(struct call *call)
{
    struct stat status;
    int fd = socket(AF_NETLINK, (int)call->arg[1], NETLINK_ROUTE);
    if (fd < 0 || fstat(fd, &status)) {
        answer(call, -errno);
        return;
    }
    if (!reported)
        report_interfaces();
    struct lent *made = allocate(NULL, sizeof *made);
    *made = (struct lent){format("socket:[%lu]", status.st_ino), false, lent};
    lent = made;
    lend(call, fd, call->arg[1] & SOCK_CLOEXEC);
}

bool has_routing_socket(void)
{
    return lent;
}

/* Does nothing unless the call sends on a routing socket. */
void on_routing_request(struct call *call, uint64_t request, size_t size)
{
    char link[PATH_MAX], name[24];
    snprintf(name, sizeof name, "fd/%d", (int)call->arg[0]);
    struct lent *socket = lent && tracee_link(call, name, link) ? lent : NULL;
    while (socket && strcmp(socket->link, link))
        socket = socket->next;
    if (!socket)
        return;
    struct nlmsghdr header;
    if (size < sizeof header || !peek(call, request, &header, sizeof header) ||
        size >= NLMSG_ALIGN(header.nlmsg_len) + sizeof header ||
        (header.nlmsg_type != RTM_GETLINK && header.nlmsg_type != RTM_GETADDR))
        barrier("the command asked the kernel about the network, beyond its interfaces");
    socket->asked = true;
}

static void answer_configuration(struct call *call, int fd)
{
    static char buffer[1 << 16];
    struct ifconf theirs;
    if (!peek(call, call->arg[2], &theirs, sizeof theirs))
        return;
    int room = theirs.ifc_len < (int)sizeof buffer ? theirs.ifc_len : (int)sizeof buffer;
    struct ifconf ours = {.ifc_len = room, .ifc_buf = theirs.ifc_buf ? buffer : NULL};
    if (ioctl(fd, SIOCGIFCONF, &ours))
        answer(call, -errno);
    else if (ours.ifc_buf && !poke(call, (uint64_t)theirs.ifc_buf, buffer, (size_t)ours.ifc_len))
        answer(call, -EFAULT);
    else
        answer(call, poke(call, call->arg[2], &ours.ifc_len, sizeof ours.ifc_len) ? 0 : -EFAULT);
}

/* Returns whether the call is one of the questions in netdevice(7). */
bool on_interface_ioctl(struct call *call)
{
    unsigned question = (unsigned)call->arg[1];
    switch (question) {
    case SIOCGIFCONF: case SIOCGIFNAME: case SIOCGIFINDEX: case SIOCGIFFLAGS: case SIOCGIFADDR:
    case SIOCGIFDSTADDR: case SIOCGIFBRDADDR: case SIOCGIFNETMASK: case SIOCGIFMTU:
    case SIOCGIFHWADDR: case SIOCGIFTXQLEN:
        break;
    default:
        return false;
    }
    int family = 0, fd = tracee_fd(call, (int)call->arg[0]);
    bool is_socket = !getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    close(fd);
    if (!is_socket)
        return true; /* the kernel refuses */
    if (!reported)
        report_interfaces();
    struct ifreq request;
    fd = socket(family, SOCK_DGRAM, 0);
    if (question == SIOCGIFCONF)
        answer_configuration(call, fd);
    else if (!peek(call, call->arg[2], &request, sizeof request))
        answer(call, -EFAULT);
    else if (ioctl(fd, question, &request))
        answer(call, -errno);
    else
        answer(call, poke(call, call->arg[2], &request, sizeof request) ? 0 : -EFAULT);
    close(fd);
    return true;
}

/* The run had its answers between the first report and this one. */
void interfaces_report(void)
{
    for (const struct lent *socket = lent; socket; socket = socket->next) {
        if (!socket->asked) { /* it may have used write, which is not traced */
            soft_barrier("the command may have asked the kernel about the network, unseen");
            break;
        }
    }
    if (reported)
        report_interfaces();
}
