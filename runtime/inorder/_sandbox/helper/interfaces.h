#pragma once
#include "tracee.h"

void on_routing_socket(struct call *call);
bool has_routing_socket(void);
void on_routing_request(struct call *call, uint64_t request, size_t size);
bool on_interface_ioctl(struct call *call);
void interfaces_report(void);
