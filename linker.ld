/* The layout of every gokern program. */

ENTRY(_start)
/* Only the link step's patches call it. */
EXTERN(gokern_morestack)

PHDRS {
    text PT_LOAD FLAGS(5);
    rodata PT_LOAD FLAGS(4);
    data PT_LOAD FLAGS(6);
}

SECTIONS {
    . = 0xffffffff80000000;
    __executable_start = .;

    /* Whole functions with no prologue check and no safe point. */
    .nopreempt : { *(.text.nopreempt .text.nopreempt.*) } :text
    .text : { *(.text .text.*) }
    __etext = .;

    . = ALIGN(4K);
    .rodata : { *(.rodata .rodata.*) *(.data.rel.ro .data.rel.ro.*) } :rodata
    .bootloader-config : { KEEP(*(.bootloader-config)) }
    .got : { *(.got .got.*) }
    .gcc_except_table : { *(.gcc_except_table .gcc_except_table.*) }
    .eh_frame_hdr : { __GNU_EH_FRAME_HDR = .; *(.eh_frame_hdr) }
    .eh_frame : { *(.eh_frame) }

    . = ALIGN(4K);
    __statics_start = .;
    .data : { *(.data .data.*) } :data
    .bss : ALIGN(16) {
        /* Large statics that point at nothing of the program's. The leak search skips them. */
        __unscanned_start = .;
        *(.bss.gokern.unscanned)
        . = ALIGN(16);
        __unscanned_end = .;
        *(.bss .bss.*)
        . = ALIGN(16);
    }
    __statics_end = .;

    /* Read by the link step and never loaded: where rustc left room for checks, and the
       ranges that inline assembly marked unsafe. */
    .gokern.check_sites 0 (INFO) : { *(__patchable_function_entries) }
    .gokern.unsafe_ranges 0 (INFO) : { *(.gokern.unsafe_ranges) }
}
