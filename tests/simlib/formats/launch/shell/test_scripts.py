import random
import subprocess
from pathlib import Path

import pytest

from simlib import InputError
from simlib.formats.launch.megatron.args import parse_flags
from simlib.formats.launch.shell.launch import launch_of, with_values

PATH = Path("run.sh")
LAUNCH = "\npython a.py --num-layers 4 $X"


def words(text):
    return [word.text for word in launch_of(PATH, text, "--num-layers").words if word.text][1:]


def words_in_bash(text):
    script = 'python() { printf "%s\\n" "$@"; }\n' + text
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.split()


@pytest.mark.parametrize(
    "text",
    [
        'A=1; B=; X="${A:-2} ${B:-3} ${B-4} ${C-5} ${A:+6} ${C:+7} ${D:=8} $D ${1:-9} $#"',
        'A=(a "b" c); A+=(d); X="${A[@]} ${#A[@]} ${A[1]} $A"',
        'A=x; B=y; X="$A $B   $A\n$B \\\n ${A^^}"',
        "A=7B; if [ $A = 1B ]; then X=1; elif [ $A = 7B -a ! -z $A ]; then X=2; else X=3; fi",
        'A=abc; [[ $A == a* && $A != "a*" ]] && X=1 || X=2',
        "X=1; [ $NO != a ] && X=2; [ -z $NO ] && X+=3; [[ $NO -eq 0 ]] && X+=4",
        'X=1; [ -n "$BIG" ] && X=8; test 2 -gt 1 && X+=9',
        "A=b2; case $A in a|c) X=1;; b*) X=2;; *) X=3;; esac",
        "A=4; if ((A > 3 && A % 2 == 0)); then X=$((A > 1 ? A ** 2 : 0)); fi; ((X += 1)); let X=X*2",
        'for n in 1 2 3; do X="$X $n"; done; while [[ $# -gt 0 ]]; do X=0; shift; done',
        'add() { X="$X $2"; return; X=0; }; add a b; add c d; (X=0); unset Y',
        'if [ -z "$1" ]; then X=1; else X=$1; fi',
        'A=4; B=${B:-$(((A + 7) / 2))}; X="$B ${C:-$((${A} * B))} ${A:-$((1 + 1))}"',
        "readonly X=1\ntrue || X=2",
    ],
)
def test_a_script_gives_the_words_that_bash_gives(text):
    assert words(text + LAUNCH) == words_in_bash(text + LAUNCH)


def test_random_arithmetic_is_that_of_bash():
    rng = random.Random(0)

    def term():
        return rng.choice(["A", "$A", "${B}", "3", "(B - 9)", "-2"])

    def expression():
        return term() + "".join(f" {rng.choice('+-*/%<')} {term()}" for _ in range(rng.randint(1, 4)))

    text = 'A=7; B=5; X="' + " ".join(f"$(( {expression()} ))" for _ in range(200)) + '"' + LAUNCH
    assert words(text) == words_in_bash(text)


@pytest.mark.parametrize(
    "text",
    [
        'C="a.py --num-layers 4"\necho $C\npython $C $NEVER_SET',
        "sbatch <<EOF\n#SBATCH -N 2\npython a.py --num-layers 4\nEOF",
        "DATA=<your path>\npython a.py --num-layers \\ \n 4",
        'if [ -z "$KEY" ]; then exit 1; fi\npython a.py > log --num-layers 4',
        "N=4\nif [ ! -d data ]; then N=8; exit 1; fi\npython a.py --num-layers $N",
        "export T=${T:-$((($(nproc) + 7) / 8))}\npython a.py --num-layers 4",
        'main() { python a.py --num-layers 4 "$@"; }\nmain "$@"',
    ],
)
def test_what_surrounds_a_launch_does_not_change_it(text):
    assert words(text) == ["a.py", "--num-layers", "4"]


def test_an_unknown_matters_only_to_the_flag_that_it_reaches():
    text = 'X="--bf16 --lr $(cat lr)"\nif [ -f a ]; then X="$X --swiglu"; fi' + LAUNCH
    flags = parse_flags(PATH, text)
    assert (flags.count("--num-layers"), flags.has("--bf16")) == (4, True)
    with pytest.raises(InputError, match=r"line 2: --swiglu depends on \[ -f a \]"):
        flags.has("--swiglu")


@pytest.mark.parametrize(
    ("text", "named", "given"),
    [
        ("SIZE=$2\nif [ $SIZE = 7B ]; then N=32; fi", r"line 1: .* \$2, .*script.SIZE=", {"SIZE": "7B"}),
        ("SIZE=$2\ncase $SIZE in 7B) N=32;; 1B) N=16;; esac", r"line 1: .* \$2", {"2": "7B"}),
        ("\nG=$(nvidia-smi -L | wc -l)\nN=$((G * 4))", "line 2: .*nvidia-smi.*script.G=", {"G": 8}),
        ("source sizes.sh", r"\$N of sizes.sh.*script.N=", {"N": 32}),
    ],
)
def test_the_user_can_give_what_is_unknown(text, named, given):
    text += "\npython a.py --num-layers $N"
    with pytest.raises(InputError, match=named):
        parse_flags(PATH, text).count("--num-layers")
    assert parse_flags(PATH, with_values(PATH, text, given)).count("--num-layers") == 32


def test_a_value_for_no_variable_is_refused():
    with pytest.raises(InputError, match=r"script\.TPP"):
        with_values(PATH, "TP=1", {"TPP": 2})


def test_a_launcher_that_a_condition_chooses_is_not_taken():
    text = "if [ -f a ]; then torchrun --nnodes 1 a.py --num-layers 4; else srun a.py --num-layers 4; fi"
    assert parse_flags(PATH, text).names == {"--num-layers"}


@pytest.mark.parametrize(
    "text",
    [
        "f() { f; }; f",
        "X='eval $X'; eval $X",
        "X=$((" + "(" * 300 + "1" + ")" * 300 + "))",
        "if true; then " * 300 + ":" + "; fi" * 300,
        "[[ " + "! " * 900 + "a ]]",
        "X=(a)\n" + 'X=("${X[@]}" "${X[@]}")\n' * 40,
        "(" * 2**16,
    ],
    ids=["function", "eval", "brackets", "blocks", "negations", "array", "size"],
)
def test_a_script_beyond_the_limits_is_refused(text):
    with pytest.raises(InputError, match=r"a script (may|to)"):
        words(text + LAUNCH)


def test_one_program_under_two_paths_is_one_job():
    text = 'F="--num-layers 4 --save <my dir>"; [ -f a ] && torchrun x/a.py $F || sh -c "$(pwd)/x/a.py $F"'
    assert parse_flags(PATH, text).count("--num-layers") == 4
    with pytest.raises(InputError, match="several jobs"):
        parse_flags(PATH, text.replace("x/a.py", "x/b.py", 1))


def test_of_two_unset_variables_the_error_names_the_flags_own():
    with pytest.raises(InputError, match=r"script\.N="):
        parse_flags(PATH, "python a.py --num-layers $N $MORE_FLAGS").count("--num-layers")
