# The script behind sonde_embed(): writes the files NAMES of FOLDER to OUTPUT, as the C array SYMBOL.

set(source "#include \"base/embedded.h\"\n\nconst struct embedded_file ${SYMBOL}[] = {\n")
foreach(name IN LISTS NAMES)
    file(READ "${FOLDER}/${name}" hex HEX)
    file(SIZE "${FOLDER}/${name}" size)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${hex}")
    string(APPEND source "    {\"${name}\", \"${bytes}\", ${size}},\n")
endforeach()
file(WRITE "${OUTPUT}" "${source}    {0},\n};\n")
