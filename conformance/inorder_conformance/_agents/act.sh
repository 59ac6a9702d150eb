# What a story's commands do. Usage: sh FOLDER/act.sh VERB FILE [KEPT_WORD] WORD
#
# Each run takes a numbered mark and prints its number, so a result names the run that made it.
# A run waits at its gate while gates/WORD is an empty file, and for 20 s at most.
cd "${0%/*}" || exit 1
trap 'exit 130' INT
verb=$1 file=$2 kept=${4:+$3} word=${4:-$3}

run=1
until (set -C && true >"marks/$word.$run") 2>/dev/null; do
    [ $((run += 1)) -lt 100 ] || exit 1
done

gate() {
    ticks=0
    while [ -e "gates/$word" ] && [ ! -s "gates/$word" ] && [ $((ticks += 1)) -le 400 ]; do
        [ $ticks -gt 1 ] || echo held >>"marks/$word.$run"
        sleep 0.05
    done
}

# In one step, so that a reader never sees half a file.
replace() {
    printf '%s\n' "$@" >"$file.$word.$run" && mv "$file.$word.$run" "$file"
}

# 250 lines and 6 kB, with no newline at the end. Each number begins with that of the scene.
numbers() {
    scene=${word##*[a-z]} n=1000
    while [ $((n += 3)) -le 1750 ]; do
        printf '\n%s %s %s' $scene$((n - 2)) $scene$((n - 1)) $scene$n
    done
}

case $verb in
add | crash) gate; echo "got$word" >>"$file" ;;
fork) (trap 'exit 130' INT; gate; echo "got$word" >>"$file") || exit ;;
stall) echo "got$word" >>"$file"; gate ;;
rewrite) lines=$(cat "$file"); gate; replace $lines "got$word" ;;
set) gate; replace ${kept:+"got$kept"} "got$word" ;;
show) gate; cat "$file" ;;
long | warn) gate ;;
esac

echo "did${word}run${run}x"
[ $verb != long ] || numbers
echo done >>"marks/$word.$run"
case $verb in
warn) echo "got$word" >&2; exit 37 ;;
fail | crash) echo "did${word}run${run}x went wrong" >&2; exit 37 ;;
esac
