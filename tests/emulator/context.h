// Switching between stacks. swapcontext works everywhere, but makes a system call each time.
#pragma once

#include <cstddef>

#if defined(__x86_64__) && !defined(EMULATOR_PORTABLE_SWITCH)

extern "C" void emulator_switch_stacks(void** from, void* to);

// Saves the registers that a callee must keep.
asm(R"(
    .pushsection .text
    .globl emulator_switch_stacks
    .hidden emulator_switch_stacks
emulator_switch_stacks:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

struct Context {
    void* top;

    // `entry` must not return.
    void prepare(char* stack, size_t bytes, void (*entry)()) {
        // Six registers, the address to start at, and the place of its return address.
        void** frame = reinterpret_cast<void**>(stack + bytes) - 8;
        frame[6] = reinterpret_cast<void*>(entry);
        frame[7] = nullptr;
        top = frame;
    }

    void switch_to(Context& other) { emulator_switch_stacks(&top, other.top); }
};

#else

#include <ucontext.h>

struct Context {
    ucontext_t state;

    void prepare(char* stack, size_t bytes, void (*entry)()) {
        getcontext(&state);
        state.uc_stack.ss_sp = stack;
        state.uc_stack.ss_size = bytes;
        state.uc_link = nullptr;
        makecontext(&state, entry, 0);
    }

    void switch_to(Context& other) { swapcontext(&state, &other.state); }
};

#endif
