"""The libraries that get planted bugs, and how each allocates and frees."""

from benchmarks.bugs.sites import POINTER, Dialect

DIALECTS = {
    "cjson": Dialect(
        files=("cJSON.c",),
        allocators={"allocate": 0, "reallocate|ensure": 1},
        releases={rf"\b(?:deallocate|cJSON_free)\({POINTER}\)": "cJSON_free((void *){})"},
        checks={"can_read|can_access_at_index|cannot_access_at_index": 1},
    ),
    "expat": Dialect(
        files=("xmlparse.c",),
        allocators={"MALLOC": 1, "REALLOC": 2},
        releases={rf"\bFREE\(parser, {POINTER}\)": "FREE(parser, (void *){})"},
    ),
    "libpng": Dialect(
        files=("png.c", "pngread.c", "pngrtran.c", "pngrutil.c", "pngset.c"),
        allocators={"png_[cm]alloc(?:_warn|_base)?|png_read_buffer": 1},
        releases={rf"\bpng_free\(png_ptr, {POINTER}\)": "png_free(png_ptr, (void *){})"},
    ),
    "libyaml": Dialect(
        files=("api.c", "loader.c", "parser.c", "reader.c", "scanner.c"),
        allocators={"yaml_malloc|YAML_MALLOC": 0, "yaml_realloc": 1},
        releases={
            rf"\byaml_free\({POINTER}\)": "yaml_free({})",
            rf"\b(?:STRING|STACK)_DEL\(parser, {POINTER}\)": "yaml_free({}.start)",
        },
    ),
    "pcre2": Dialect(
        files=("pcre2_compile.c", "pcre2_match.c", "pcre2_study.c", "pcre2_valid_utf.c"),
        allocators={r"memctl\.malloc": 0},
        releases={rf"\bmemctl\.free\({POINTER},": "free((void *){})"},
    ),
}
