"""What the C library's functions do with each of their arguments."""

from pyfuzz.harness.model import Use

_NO, _BYTES, _SIZE = Use.NONE, Use.READ | Use.ARRAY, Use.INDEX
_TEXT = _BYTES | Use.STRING
_FILLED = Use.WRITTEN | Use.CHANGED | Use.ARRAY

_TABLE: dict[str, tuple[Use, ...]] = {
    "free realloc fclose _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm": (Use.FREED,),
    "memcpy memmove": (Use.WRITTEN | Use.CHANGED, Use.READ, _SIZE),
    "memset": (Use.WRITTEN | Use.CHANGED, _NO, _SIZE),
    "strcpy strncpy strcat strncat": (_FILLED, _TEXT, _SIZE),
    "memcmp bcmp": (_BYTES, _BYTES),
    "memchr": (_BYTES,),
    "strcmp strncmp strcasecmp strncasecmp strstr strspn strcspn": (_TEXT, _TEXT),
    "strlen strnlen strdup strndup strchr strrchr atoi atol atof": (_TEXT,),
    "strtol strtoul strtoll strtoull strtod strtof sscanf __isoc99_sscanf": (_TEXT,),
    "strtok strtok_r": (_TEXT | _FILLED,),
    "sprintf vsprintf": (_FILLED, Use.COMMAND),
    "snprintf vsnprintf": (_FILLED, _SIZE, Use.COMMAND),
    "fprintf vfprintf": (Use.PRINTED_TO, Use.COMMAND),
    "fputs fputc putc": (_NO, Use.PRINTED_TO),
    "fwrite": (_BYTES, _NO, _NO, Use.PRINTED_TO),
    "write": (Use.DESCRIPTOR | Use.PRINTED_TO, _BYTES),
    "fread fgets": (_FILLED,),
    "read pread pread64": (Use.DESCRIPTOR, _FILLED),
    "fileno fdopen fstat fstat64 lseek lseek64": (Use.DESCRIPTOR,),
    "fopen fopen64 open open64 stat stat64 access": (Use.PATH,),
    "printf vprintf system popen execl execlp execv execvp execve dlopen": (Use.COMMAND,),
    "unlink remove rename mkdir rmdir chdir chmod gethostbyname getaddrinfo": (Use.COMMAND,),
}
ARGUMENT_USES = {name: uses for names, uses in _TABLE.items() for name in names.split()}
