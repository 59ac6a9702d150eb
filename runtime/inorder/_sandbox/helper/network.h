#pragma once
#include "tracee.h"

void on_socket(struct call *call);
void on_socket_option(struct call *call);
void on_address(struct call *call, uint64_t address, size_t size, bool binding);
void on_sendto(struct call *call);
void on_send(struct call *call);
