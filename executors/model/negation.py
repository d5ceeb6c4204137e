"""Makes `! command` a check in shell text that runs under `set -e`. Pure.

A shell goes on after a negated command that fails, and no option or trap changes this. `!` also turns
a crash into a success. So such a command becomes the condition of an `if`, whose branches judge its exit
codes and fail as any other command does. Lines keep their numbers. The text is read by the shell's grammar,
so a `!` in a string, a comment, a here-document or a test stays as it is. So does one in a condition, or
before `&&`, `||` or `&`.
"""

import re
from bisect import bisect_left
from contextlib import suppress
from functools import lru_cache

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*(?:#.*)?")
_OPERATOR = re.compile(r"\n|;;&?|;&?|&&|\|[|&]?|<<<|<<-?|&>>?|[<>](?!\()[<>&|]?|[&()]")
# What holds nothing that has to be read: an escape, or a string in single quotes or in backticks.
_OPAQUE = re.compile(r"\\.|'[^']*'|\$'(?:\\.|[^\\'])*'|`(?:\\.|[^\\`])*`|\$\$", re.DOTALL)
_QUOTING = re.compile(r"""\\\n|\\(.)|\$?'([^']*)'|\$?"([^"]*)\"""")
_NO_PARAMETERS = re.compile(r"[ \t]*\)")
_CASE_ENDS = (";;", ";&", ";;&", "esac")

# The function takes a pipeline's exit codes. It succeeds if the last command chose to fail, and passes on the
# code of any that was killed or never started. SIGPIPE before the last only means that its reader had enough.
_BEFORE = (
    "{ rj_negated() { while :; do case $#:$1 in 1:0) return 1 ;; 1:141) return 141 ;; *:141) ;; "
    '*:12[679] | *:1[3-5]?) return "$1" ;; 1:*) return 0 ;; esac; shift; done; }; if '
)
# A report quotes the failed command if the job's text has it too, which `false` well might.
_AFTER = "; then test -z rj_negated; else rj_negated {} 2>/dev/null; fi; }}"
_OF_A_COMMAND = '"$?"'
_OF_A_PIPELINE = '"$?" ${BASH_VERSION:+"${PIPESTATUS[@]}"} ${ZSH_VERSION:+"${pipestatus[@]}"}'


@lru_cache(maxsize=256)
def checked(text: str) -> str:
    if "!" not in text:
        return text
    parser = _Parser(text)
    # The shell too runs a text up to its first syntax error, which it then reports.
    with suppress(EOFError, RecursionError):
        parser.commands((), is_condition=False)
    pieces, done = [], 0
    for start, end, replacement in sorted(parser.changes):
        pieces += [text[done:start], replacement]
        done = end
    return "".join(pieces) + text[done:]


def lines_of_commands(text: str) -> list[range]:
    """Gives the indexes of the lines that each command stands on, be it inside another."""
    parser = _Parser(text)
    with suppress(EOFError, RecursionError):
        parser.commands((), is_condition=False)
    ends = [found.start() for found in re.finditer("\n", text)]
    return [range(bisect_left(ends, start), bisect_left(ends, end) + 1) for start, end in parser.spans]


class _Parser:
    """Each method reads on from `_at`, and raises EOFError if the text ends before what it reads does."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text + "\n", 0
        self._documents: list[tuple[str, bool]] = []  # each one's last line, and whether tabs may precede it
        self.changes: list[tuple[int, int, str]] = []  # from where to where the text is replaced, and by what
        self.spans: list[tuple[int, int]] = []  # where each command begins and ends

    def commands(self, closers: tuple[str, ...], is_condition: bool) -> str:
        """Reads a list of commands, and returns the one of `closers` that ends it."""
        negated_at, end, previous, is_first_word = None, 0, "", True
        codes, began = _OF_A_COMMAND, None
        while True:
            start, token = self._token(is_first_word)
            if token == "\n" and previous in ("|", "|&"):
                continue
            closes = token in closers and (is_first_word or token[0] in ";)")
            if not (closes or token in ("\n", ";", "&")):
                began = start if began is None else began
            elif began is not None and previous not in ("&&", "||"):
                self.spans.append((began, end))
                began = None
            if closes or token in ("\n", ";"):
                if negated_at is not None and previous != "!" and not is_condition:
                    self.changes += [(negated_at, negated_at + 1, _BEFORE), (end, end, _AFTER.format(codes))]
                if closes:
                    return token
                negated_at, is_first_word = None, True
            elif token in ("&&", "||", "&"):
                negated_at, is_first_word = None, True
            elif token in ("|", "|&"):
                codes, is_first_word = _OF_A_PIPELINE, True
            elif token == "!" and is_first_word:
                negated_at, codes = start if negated_at is None else negated_at, _OF_A_COMMAND
            elif token in ("<<", "<<-"):
                last_line = _QUOTING.sub(lambda found: "".join(found.groups("")), self._token()[1])
                self._documents.append((last_line, token == "<<-"))
                is_first_word = False
            elif token == "(" or is_first_word:
                is_first_word = self._compound(token, is_condition)
            end, previous = self._at, token

    def _compound(self, token: str, is_condition: bool) -> bool:
        """Reads what this first word opens, if anything. Returns whether a reserved word may follow."""
        if token == "(":
            self._parentheses(is_condition)
        elif token == "{":
            self.commands(("}",), is_condition)
        elif token == "if":
            while token != "fi":
                if token != "else":
                    self.commands(("then",), is_condition=True)
                token = self.commands(("elif", "else", "fi"), is_condition)
        elif token in ("while", "until", "do"):
            if token != "do":
                self.commands(("do",), is_condition=True)
            self.commands(("done",), is_condition)
        elif token in ("for", "select", "function"):
            if self._token()[1] == "(":
                self._skip_to(")")
        elif token == "case":
            self._case(is_condition)
        elif token == "[[":
            self._tokens_to("]]")
        else:
            return token in ("time", "coproc")
        return True

    def _parentheses(self, is_condition: bool) -> None:
        """Those of a function's definition, of arithmetic, or of a subshell."""
        if empty := _NO_PARAMETERS.match(self._text, self._at):
            self._at = empty.end()
        elif self._text.startswith("(", self._at):
            self._skip_to(")")
        else:
            self.commands((")",), is_condition)

    def _case(self, is_condition: bool) -> None:
        self._token()
        self._tokens_to("in")
        while (token := self._token()[1]) != "esac":
            if token != "\n":
                self._tokens_to(")")
                if self.commands(_CASE_ENDS, is_condition) == "esac":
                    return

    def _tokens_to(self, last: str) -> None:
        while self._token()[1] != last:
            pass

    def _token(self, is_first_word: bool = False) -> tuple[int, str]:
        """The next operator or word, and where it starts."""
        blanks = _BLANKS.match(self._text, self._at)
        start = self._at = blanks.end() if blanks else self._at
        if operator := _OPERATOR.match(self._text, start):
            self._at = operator.end()
            if operator[0] == "\n":
                self._skip_documents()
            return start, operator[0]
        if is_first_word and self._text.startswith("!(", start):  # Elsewhere that begins a pattern.
            self._at += 1
            return start, "!"
        while True:
            character = self._next()
            if character in "<>" and self._text.startswith("(", self._at + 1):
                self._at += 2
                self.commands((")",), is_condition=False)
            elif character == "(" and self._text[self._at - 1] in "=?*+@!":  # an array, or a pattern
                self._at += 1
                self._skip_to(")", has_comments=self._text[self._at - 2] == "=")
            elif character in " \t\n;&|<>()":
                return start, self._text[start : self._at]
            else:
                self._skip_part(in_quotes=False)

    def _skip_documents(self) -> None:
        for last_line, after_tabs in self._documents:
            ending = re.compile("(?m)^" + "\t*" * after_tabs + re.escape(last_line) + "\n")
            if not (found := ending.search(self._text, self._at)):
                raise EOFError
            self._at = found.end()
        self._documents.clear()

    def _skip_part(self, in_quotes: bool) -> None:
        """Skips one character of a word, or the string or the expansion that begins with it."""
        text, at = self._text, self._at
        is_plain = in_quotes and text.startswith(("'", "$'"), at)
        if not is_plain and (opaque := _OPAQUE.match(text, at)):
            self._at = opaque.end()
        elif text.startswith("$(", at):
            self._at += 2
            self._parentheses(is_condition=False)
        elif text.startswith("${", at):
            self._at += 2
            self._skip_to("}")
        else:
            self._at += 1
            if text[at] == '"':
                self._skip_to('"')

    def _skip_to(self, closer: str, has_comments: bool = False) -> None:
        while (character := self._next()) != closer:
            if character == "(" and closer == ")":
                self._at += 1
                self._skip_to(")")
            elif character == "#" and has_comments and self._text[self._at - 1] in " \t\n(":
                self._at = self._text.index("\n", self._at)
            else:
                self._skip_part(in_quotes=closer == '"')
        self._at += 1

    def _next(self) -> str:
        if self._at >= len(self._text):
            raise EOFError
        return self._text[self._at]
