/*
 * Loopback and veth deliver a packet in a softirq, on top of the task that sent it. So may any
 * other packet, on top of any task. Following the packet itself tells the two apart.
 */
#pragma once

#include "bpf/offcpu_stacks.h"

#define NET_RX_SOFTIRQ 3

struct sent_packet {
    uint64_t packet, sender;
    uint64_t is_being_delivered;
    uint64_t laundered; /* these hooks run with interrupts on, so cannot share the scratch space */
};

MAP(sent_packets, MAP_PERCPU_ARRAY, uint32_t, struct sent_packet, 1, 0);

/* A hard interrupt may have come on top. Userspace sees that in the kernel stack. */
INLINE bool delivers_own_packet(void)
{
    struct sent_packet *sent = array_at(&sent_packets, 0);

    return sent && sent->is_being_delivered && sent->sender == current_task();
}

/* The packet is the task's if it is sent from its stack, or if its last packet led to this one. */
RAW_TRACEPOINT(netif_rx) int offcpu_send(uint64_t *arguments)
{
    struct task_struct *current = (void *)current_task();
    struct sent_packet *sent = array_at(&sent_packets, 0);
    struct offcpu_control *window = array_at(&control, 0);

    if (!sent || !window)
        return 0;

    volatile uint64_t *address = &sent->laundered;

    *address = (uint64_t)arguments;
    if (*address - (uint64_t)PEEK(current->stack) > window->registers_offset &&
        !delivers_own_packet())
        return 0;
    sent->packet = arguments[0];
    sent->sender = (uint64_t)current;
    return 0;
}

RAW_TRACEPOINT(netif_receive_skb) int offcpu_deliver(uint64_t *arguments)
{
    struct sent_packet *sent = array_at(&sent_packets, 0);

    if (sent)
        sent->is_being_delivered = sent->packet == arguments[0];
    return 0;
}

RAW_TRACEPOINT(softirq_exit) int offcpu_delivered(uint64_t *arguments)
{
    struct sent_packet *sent = array_at(&sent_packets, 0);

    if (sent && (uint32_t)arguments[0] == NET_RX_SOFTIRQ)
        sent->packet = sent->is_being_delivered = 0;
    return 0;
}
