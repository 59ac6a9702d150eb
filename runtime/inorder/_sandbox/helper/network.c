/* Sockets. The sandbox has a loopback of its own, which stands for the host's only as long as the
 * host has nothing on the same port. Each such port is reported, to be validated like a file. */
#include "network.h"
#include "files.h"
#include "interfaces.h"
#include "jail.h"
#include "report.h"
#include "tracee.h"
#include "util.h"
#include "waits.h"
#include "walk.h"

#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#define TCP_LISTENING 0x0A
#define DNS_PORT 53
#define MULTIPATH_TCP 262

void on_socket(struct call *call)
{
    int family = (int)call->arg[0], type = (int)call->arg[1] & 0xf, protocol = (int)call->arg[2];
    bool plain = (type == SOCK_STREAM &&
                  (!protocol || protocol == IPPROTO_TCP || protocol == MULTIPATH_TCP)) ||
                 (type == SOCK_DGRAM && (!protocol || protocol == IPPROTO_UDP));
    if (family == AF_UNIX || ((family == AF_INET || family == AF_INET6) && plain))
        return;
    if (family == AF_NETLINK && protocol == NETLINK_ROUTE)
        on_routing_socket(call);
    else
        barrier("the command opened a socket of family %d and type %d", family, type);
}

/* The filter sends us these by their numbers alone. IP_MULTICAST_IF has SO_SNDBUFFORCE's. */
void on_socket_option(struct call *call)
{
    int level = (int)call->arg[1], name = (int)call->arg[2];
    bool joins = name == MCAST_JOIN_GROUP || name == MCAST_JOIN_SOURCE_GROUP;
    if (level == SOL_SOCKET && !geteuid() && (name == SO_SNDBUFFORCE || name == SO_RCVBUFFORCE))
        soft_barrier("the command raised a hard limit");
    bool device = name == SO_BINDTODEVICE || name == SO_BINDTOIFINDEX;
    bool v4 = name == IP_ADD_MEMBERSHIP || name == IP_ADD_SOURCE_MEMBERSHIP ||
              name == IP_MULTICAST_IF || name == IP_UNICAST_IF;
    bool v6 = name == IPV6_JOIN_GROUP || name == IPV6_MULTICAST_IF || name == IPV6_UNICAST_IF;
    if ((level == SOL_SOCKET && device) || (level == SOL_IP && (joins || v4)) ||
        (level == SOL_IPV6 && (joins || v6))) /* they name an interface, which the sandbox lacks */
        barrier("the command reached for the network");
}

static bool table_has_port(pid_t process, const char *table, unsigned port)
{
    char path[64], line[512];
    snprintf(path, sizeof path, "/proc/%d/net/%s", process, table);
    FILE *sockets = fopen(path, "r");
    if (!sockets)
        return false;
    bool found = false;
    for (unsigned local, state; !found && fgets(line, sizeof line, sockets);) {
        if (sscanf(line, "%*d: %*[0-9A-F]:%x %*s %x", &local, &state) != 2)
            continue;
        if (*table == 't' && state != TCP_LISTENING)
            break; /* listeners come first, and the rest of the table is slow to read */
        found = local == port;
    }
    fclose(sockets);
    return found;
}

static bool port_is_bound(pid_t process, bool tcp, unsigned port)
{
    return table_has_port(process, tcp ? "tcp" : "udp", port) ||
           table_has_port(process, tcp ? "tcp6" : "udp6", port);
}

static void use_port(struct call *call, unsigned port, bool binding)
{
    int type = 0, fd = tracee_fd(call, (int)call->arg[0]);
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    close(fd);
    bool tcp = type == SOCK_STREAM;
    if (!port)
        return;
    bool reached = !binding && port_is_bound(jail.init, tcp, port);
    waits_note_port(port, reached ? PORT_REACHED : binding ? PORT_BOUND : PORT_REFUSED);
    if (reached)
        return;
    if (port == DNS_PORT) /* Docker redirects it to a resolver that listens elsewhere */
        barrier("the command asked a name server");
    if (port_is_bound(getpid(), tcp, port))
        barrier("the command used port %u, which belongs to a process outside the sandbox", port);
    if (binding && port < 1024 && geteuid())
        barrier("the command bound the privileged port %u", port);
    char name[16];
    snprintf(name, sizeof name, "%s/%u", tcp ? "tcp" : "udp", port);
    report("port", name, "");
}

static bool is_local(uint32_t address)
{
    return !address || ntohl(address) >> 24 == 127;
}

/* A new network namespace has ::1 even where the host has turned IPv6 off. */
static void require_ipv6_loopback(void)
{
    static bool found;
    FILE *addresses = found ? NULL : fopen("/proc/net/if_inet6", "r");
    for (char line[128]; addresses && fgets(line, sizeof line, addresses);)
        found |= starts_with(line, "00000000000000000000000000000001 ");
    if (addresses)
        fclose(addresses);
    if (!found)
        barrier("the command used ::1, which this machine does not have");
}

static void use_socket_file(struct call *call, const struct sockaddr_un *address, size_t size,
                            bool binding)
{
    char path[sizeof address->sun_path + 1] = "";
    memcpy(path, address->sun_path, sizeof address->sun_path);
    if (size <= offsetof(struct sockaddr_un, sun_path) || !*path)
        barrier("the command used an abstract socket");
    struct place place = walk(call, AT_FDCWD, path, !binding);
    if (binding)
        on_create(call, place, false);
    else if (IS(SOCK, place) && !place.node->error)
        barrier("the command connected to %s, outside the sandbox", place.node->path);
}

void on_address(struct call *call, uint64_t pointer, size_t size, bool binding)
{
    union {
        struct sockaddr_storage any;
        struct sockaddr_un file;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_nl kernel;
    } address = {0};
    if (!pointer || size > sizeof address || !peek(call, pointer, &address, size))
        return;
    const struct in6_addr *v6 = &address.v6.sin6_addr;
    switch (address.any.ss_family) {
    case AF_UNSPEC:
        if (call->number == SYS_connect)
            return;
        break;
    case AF_UNIX:
        use_socket_file(call, &address.file, size, binding);
        return;
    case AF_INET:
        if (!is_local(address.v4.sin_addr.s_addr))
            break;
        use_port(call, ntohs(address.v4.sin_port), binding);
        return;
    case AF_INET6:
        if (!IN6_IS_ADDR_LOOPBACK(v6) && !IN6_IS_ADDR_UNSPECIFIED(v6) &&
            !(IN6_IS_ADDR_V4MAPPED(v6) && is_local(v6->s6_addr32[3])))
            break;
        if (IN6_IS_ADDR_LOOPBACK(v6) && binding)
            require_ipv6_loopback();
        use_port(call, ntohs(address.v6.sin6_port), binding);
        return;
    case AF_NETLINK:
        if (!address.kernel.nl_groups && (binding || !address.kernel.nl_pid))
            return;
        barrier("the command asked the kernel about the network, beyond its interfaces");
    }
    barrier("the command reached for the network");
}

void on_sendto(struct call *call)
{
    on_routing_request(call, call->arg[1], call->arg[2]);
    on_address(call, call->arg[4], (socklen_t)call->arg[5], false);
}

void on_send(struct call *call)
{
    unsigned count = call->number == SYS_sendmmsg ? (unsigned)call->arg[2] : 1;
    struct msghdr message;
    for (unsigned i = 0; i < count && i < 1024; i++) {
        if (!peek(call, call->arg[1] + i * sizeof(struct mmsghdr), &message, sizeof message))
            continue;
        struct iovec data = {0};
        if (has_routing_socket() && message.msg_iovlen == 1)
            peek(call, (uint64_t)message.msg_iov, &data, sizeof data);
        on_routing_request(call, (uint64_t)data.iov_base, data.iov_len);
        on_address(call, (uint64_t)message.msg_name, message.msg_namelen, false);
    }
}
