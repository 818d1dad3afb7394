/* Joins the runtime's objects into one, with all of its code in one piece whose bounds it knows. */
SECTIONS
{
    .text 0 : {
        HIDDEN(runtime_code_start = .);
        *(.text .text.*)
        HIDDEN(runtime_code_end = .);
    }
}
