#include "patch/decoder.h"

#define CAPSTONE_AARCH64_COMPAT_HEADER /* Capstone 6 has the name CS_ARCH_ARM64 only with this. */
#include <capstone/capstone.h>
#include <elf.h>
#include <pthread.h>

#include "base/alloc.h"
#include "base/dynamic.h"

#define QUOTE(text) #text
#define WITH_VERSION(prefix, version) prefix QUOTE(version)

#define CAPSTONE_FUNCTIONS(X) X(cs_open) X(cs_close) X(cs_option) X(cs_malloc) X(cs_free) X(cs_disasm_iter)
static struct {
    CAPSTONE_FUNCTIONS(DYNAMIC_POINTER)
} capstone;

struct decoder {
    uint16_t machine;
    csh handle;
    cs_insn *decoded;
};

/* The layout of Capstone's structures differs between its major versions, so only the header's own will do. */
static struct error *load_capstone(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct error *error = NULL;
    pthread_mutex_lock(&lock);
    if (!capstone.cs_disasm_iter)
        error = DYNAMIC_LOAD(&capstone, CAPSTONE_FUNCTIONS, WITH_VERSION("libcapstone.so.", CS_API_MAJOR),
                             WITH_VERSION("libcapstone", CS_API_MAJOR));
    pthread_mutex_unlock(&lock);
    return error;
}

struct error *decoder_create(uint16_t machine, struct decoder **out)
{
    if (machine != EM_X86_64 && machine != EM_AARCH64)
        return error_new(STATUS_FAILED, "the code is neither for x86-64 nor for AArch64");
    TRY(load_capstone());
    bool is_x86 = machine == EM_X86_64;
    csh handle;
    if (capstone.cs_open(is_x86 ? CS_ARCH_X86 : CS_ARCH_ARM64, is_x86 ? CS_MODE_64 : CS_MODE_ARM, &handle) != CS_ERR_OK)
        return error_new(STATUS_FAILED, "this build of Capstone cannot decode %s", is_x86 ? "x86-64" : "AArch64");
    if (is_x86) {
        capstone.cs_option(handle, CS_OPT_DETAIL, CS_OPT_ON);
        capstone.cs_option(handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
    }
    *out = xmalloc(sizeof **out);
    **out = (struct decoder){machine, handle, capstone.cs_malloc(handle)};
    return NULL;
}

void decoder_destroy(struct decoder *decoder)
{
    if (!decoder)
        return;
    capstone.cs_free(decoder->decoded, 1);
    capstone.cs_close(&decoder->handle);
    free(decoder);
}

/* ---- x86-64 ---- */

static bool is_in_group(const cs_insn *decoded, uint8_t group)
{
    return memchr(decoded->detail->groups, group, decoded->detail->groups_count) != NULL;
}

static enum flow x86_flow(const cs_insn *decoded)
{
    switch (decoded->id) {
    case X86_INS_JMP:
    case X86_INS_LJMP:
        return FLOW_JUMP;
    case X86_INS_LOOP:
    case X86_INS_LOOPE:
    case X86_INS_LOOPNE:
    case X86_INS_XBEGIN:
        return FLOW_BRANCH;
    case X86_INS_INT3:
    case X86_INS_UD2:
    case X86_INS_HLT:
        return FLOW_TRAP;
    default:
        return is_in_group(decoded, CS_GRP_CALL)   ? FLOW_CALL
               : is_in_group(decoded, CS_GRP_RET)  ? FLOW_RETURN
               : is_in_group(decoded, CS_GRP_JUMP) ? FLOW_BRANCH
                                                   : FLOW_NEXT;
    }
}

/* Capstone 4 misreports the field's place and size after some prefixes, so it is found by its content. It follows a
 * ModRM byte that selects the PC, and at most an immediate of four bytes follows it. Returns 0 unless one place fits.
 */
static uint8_t find_distance(struct bytes bytes, int32_t distance)
{
    size_t found = 0, matches = 0;
    for (size_t at = bytes.size > 10 ? bytes.size - 8 : 2; at + sizeof distance <= bytes.size; at++) {
        if ((bytes.data[at - 1] & 0xc7) == 0x05 && memcmp(bytes.data + at, &distance, sizeof distance) == 0) {
            found = at;
            matches++;
        }
    }
    return matches == 1 ? (uint8_t)found : 0;
}

static void describe_x86(const cs_insn *decoded, struct instruction *out)
{
    const cs_x86 *x86 = &decoded->detail->x86;
    out->flow = x86_flow(decoded);
    out->is_padding = decoded->id == X86_INS_NOP || decoded->id == X86_INS_INT3;
    bool transfers = out->flow == FLOW_BRANCH || out->flow == FLOW_JUMP || out->flow == FLOW_CALL;
    out->is_indirect = transfers;
    for (const cs_x86_op *operand = x86->operands; operand < x86->operands + x86->op_count; operand++) {
        if (transfers && operand->type == X86_OP_IMM) {
            out->is_indirect = false;
            out->has_target = true;
            out->target = (uint64_t)operand->imm;
        } else if (operand->type == X86_OP_MEM &&
                   (operand->mem.base == X86_REG_RIP || operand->mem.base == X86_REG_EIP)) {
            out->has_target = true;
            out->target = out->address + decoded->size + (uint64_t)operand->mem.disp;
            if (operand->mem.base == X86_REG_RIP)
                out->distance_at = find_distance(out->bytes, (int32_t)operand->mem.disp);
        } else if (operand->type == X86_OP_MEM && operand->mem.segment == X86_REG_INVALID) {
            bool has_index = operand->mem.index != X86_REG_INVALID;
            out->base = operand->mem.base == X86_REG_INVALID             ? BASE_NOTHING
                        : operand->mem.base == X86_REG_RSP && !has_index ? BASE_SP
                        : operand->mem.base == X86_REG_RBP && !has_index ? BASE_FP
                                                                         : BASE_OTHER;
            out->displacement = operand->mem.disp;
        }
    }
}

/* ---- AArch64 ---- */

static uint64_t signed_field(uint32_t word, unsigned lowest_bit, unsigned bits)
{
    uint64_t sign = UINT64_C(1) << (bits - 1);
    return ((word >> lowest_bit & (2 * sign - 1)) ^ sign) - sign;
}

void decode_aarch64_flow(uint32_t word, struct instruction *instruction)
{
    uint64_t base = instruction->address, distance = 0;
    enum flow flow = FLOW_NEXT;
    bool has_target = true;
    if ((word & 0x7c000000) == 0x14000000) { /* b and bl */
        flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
        distance = signed_field(word, 0, 26) * 4;
    } else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) { /* b.cond, cbz and cbnz */
        flow = FLOW_BRANCH;
        distance = signed_field(word, 5, 19) * 4;
    } else if ((word & 0x7e000000) == 0x36000000) { /* tbz and tbnz */
        flow = FLOW_BRANCH;
        distance = signed_field(word, 5, 14) * 4;
    } else if ((word & 0x1f000000) == 0x10000000) { /* adr, and adrp, which counts pages */
        unsigned shift = word >> 31 ? 12 : 0;
        base = base >> shift << shift;
        distance = (signed_field(word, 5, 19) * 4 + (word >> 29 & 3)) << shift;
    } else if ((word & 0x3b000000) == 0x18000000) { /* a load of a literal */
        distance = signed_field(word, 5, 19) * 4;
    } else {
        has_target = false;
        if ((word & 0xfe000000) == 0xd6000000) /* br, blr and ret, with or without authentication */
            flow = (word >> 21 & 3) == 0 ? FLOW_JUMP : (word >> 21 & 3) == 1 ? FLOW_CALL : FLOW_RETURN;
        else if ((word & 0xffe0001f) == 0xd4200000) /* brk */
            flow = FLOW_TRAP;
    }
    instruction->flow = flow;
    instruction->has_target = has_target;
    instruction->target = has_target ? base + distance : 0;
    instruction->is_indirect = !has_target && (flow == FLOW_JUMP || flow == FLOW_CALL);
    instruction->is_padding = word == 0xd503201f;
}

bool decoder_read(struct decoder *decoder, struct bytes code, uint64_t address, struct instruction *out)
{
    struct bytes rest = code;
    uint64_t next = address;
    cs_insn *decoded = decoder->decoded;
    if (!code.size || !capstone.cs_disasm_iter(decoder->handle, &rest.data, &rest.size, &next, decoded))
        return false;
    *out = (struct instruction){.address = address,
                                .bytes = {code.data, decoded->size},
                                .mnemonic = decoded->mnemonic,
                                .operands = decoded->op_str};
    uint32_t word;
    if (decoder->machine == EM_X86_64)
        describe_x86(decoded, out);
    else if (bytes_copy(code, 0, &word, sizeof word))
        decode_aarch64_flow(word, out);
    return true;
}
