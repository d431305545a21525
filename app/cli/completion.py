"""`--completion`: scripts that complete commands and options without starting Python."""

from typing import Annotated, Literal

from cyclopts import Parameter

from rulefeed.cli import application

# cyclopts offers files only for a `Path`, and input files are text. fish offers them wherever it has nothing else.
_OR_FILES = {
    "bash": "complete -o default -F _rulefeed rulefeed",
    "zsh": """_rulefeed() {
  local insert=$compstate[insert]
  _cyclopts_rulefeed "$@" || _files
  compstate[insert]=$insert
}
compdef _rulefeed rulefeed""",
    "fish": "",
}


def completion(
    shell: Annotated[Literal["bash", "zsh", "fish"], Parameter(help="The shell that will source the script.")], /
) -> None:
    print(application().generate_completion(shell=shell), _OR_FILES[shell], sep="\n")
