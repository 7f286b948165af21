#include "offcpu/stack_signature.h"

static bool add_slot(struct stack_signature *signature, size_t most, uint64_t offset, uint64_t word)
{
    if (signature->count == most)
        return false;
    signature->offsets[signature->count] = (uint16_t)offset;
    signature->words[signature->count++] = word;
    return true;
}

bool signature_of_user_stack(const struct stack_copy *stack, const struct call_chain *chain,
                             struct stack_signature *signature)
{
    *signature = (struct stack_signature){0};
    if (chain->link)
        signature->link = chain->link_slot >= stack->saved[SAVED_SP]
                              ? LINK_AT(chain->link_slot - stack->saved[SAVED_SP])
                              : LINK_IN_REGISTER;
    for (size_t i = 1; i < chain->count; i++) {
        uint64_t offset = chain->slots[i] - stack->saved[SAVED_SP], word;

        /* The link register is already hashed into the site. */
        if (i == 1 && !chain->slots[i] && SAVED_LINK != SAVED_IP)
            continue;
        if (!stack_copy_read(stack, chain->slots[i], &word) ||
            !add_slot(signature, SIGNATURE_SLOTS, offset, word))
            return false;
    }
    return true;
}

static bool holds(const uint64_t *words, size_t count, uint64_t word)
{
    for (size_t i = 0; i < count; i++) {
        if (words[i] == word)
            return true;
    }
    return false;
}

/*
 * bpf_get_stack() gives return addresses but not their slots, and an earlier call may have left the
 * same address nearby. So every slot that holds one is included. A stale slot can cause a needless
 * stack walk, but never a false match.
 */
bool signature_of_kernel_stack(const uint64_t *chain, size_t frames, const uint64_t *words,
                               size_t word_count, bool is_in_syscall,
                               struct stack_signature *signature)
{
    size_t first = 0;

    *signature = (struct stack_signature){0};
    if (frames < 2 || frames >= KERNEL_FRAMES)
        return false;
    /* CONFIG_RANDOMIZE_KSTACK_OFFSET puts a gap of random size under the system call's entry. */
    frames -= is_in_syscall;
    /* The tracer's own frames lie below the copy. */
    while (first < frames && !holds(words, word_count, chain[first]))
        first++;

    size_t next = first;

    for (size_t i = 0; i < word_count && (next < frames || !is_in_syscall); i++) {
        if (!holds(chain + first, frames - first, words[i]))
            continue;
        if (!add_slot(signature, KERNEL_SIGNATURE_SLOTS, i * sizeof(*words), words[i]))
            return false;
        next += next < frames && words[i] == chain[next];
    }
    return next == frames && frames - first >= 2;
}
