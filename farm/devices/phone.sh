# The phone's half of farm.devices, sent to every shell that the controller opens.
# FARM is our folder and MARK a random word. A launch should start few processes, so the
# functions that it calls prefer the shell's own commands.

exec 2>/dev/null
for tool in flock stat taskset timeout sha256sum sha1sum; do
  command -v $tool >/dev/null || eval "$tool() { toybox $tool \"\$@\"; }"
done

mark() { echo; echo $MARK; }
end() { echo; echo $MARK.; }

# Runs the script $1, for at most five seconds if the phone has a way to say so.
briefly() {
  if timeout 5 true; then timeout -s KILL 5 sh -c "$1" >&1; else sh -c "$1"; fi
}

## Identity

# Takes the id $1 unless the phone has one, and prints the one that it has.
claim() {
  [ -s $FARM/id ] || { mkdir -p $FARM; rm -f $FARM/id; (set -C; echo "$1" >$FARM/id); }
  cat $FARM/id
}

## The lock
# It is on a descriptor of this shell, which adbd ends when the controller goes. A connection can
# also die unnoticed, so the holder shows signs of life and is ended after $2 seconds with none.

beat() { read -r now rest </proc/uptime; echo ${now%.*} >$FARM/beat; }

lock() {
  [ -d $FARM ] || { mkdir -p $FARM 2>&1 || return; }
  exec 9<$FARM
  flock -n 0 <&9
  case $? in
  0)
    beat
    echo "$$ $1" >$FARM/holder
    trap release EXIT
    trap exit HUP PIPE TERM
    LOCKED=yes
    echo locked ;;
  1)
    read -r pid holder <$FARM/holder
    read -r last <$FARM/beat
    read -r now rest </proc/uptime
    if [ $((${now%.*} - ${last:-${now%.*}})) -gt $2 ] && [ /proc/$pid/fd/9 -ef $FARM ]; then
      kill -9 $pid
    fi
    echo "busy $holder" ;;
  *) echo "flock does not work" ;;
  esac
}

# Prints who holds the lock, if anyone does.
holder() {
  [ -d $FARM ] || return
  flock -n 0 <$FARM
  [ $? != 1 ] || { read -r pid name <$FARM/holder; echo "${name:-another farm}"; }
}

# Ends the processes of our launches. ID is the phone's.
end_launches() {
  for found in $(grep -lz "^FARM_LAUNCH=$ID" /proc/[0-9]*/environ); do
    found=${found%/*}
    kill -9 ${found##*/}
  done
}

# The mark comes before the setting, so that whoever is next can undo it if we cannot.
fix_performance() {
  true >$FARM/fixed-performance && cmd power set-fixed-performance-mode-enabled true 2>&1 ||
    echo failed
}

clean_up() {
  end_launches
  if [ -e $FARM/fixed-performance ]; then
    cmd power set-fixed-performance-mode-enabled false >/dev/null
    rm -f $FARM/fixed-performance
  fi
  rm -rf $FARM/work
}

release() {
  trap '' HUP PIPE TERM
  trap - EXIT
  [ -z "$child" ] || kill -9 $child
  clean_up
  exec 9<&-
}

## Files

STAMP='%s %i %z|%n'

# Prints the staged files' hashes by the tool $1, then their stamps. They count as just used.
examine() {
  tool=$1
  shift
  beat
  touch -c "$@"
  stat -c "$STAMP" "$@"
  mark
  $tool "$@"
}

space() { stat -f -c '%S %a %b' $FARM; }

## Launches

# Runs the function $2 in the folder $1. In the background, so that a hang-up is noticed at once.
launch() {
  beat
  (cd $1 && export FARM_LAUNCH=$ID && $2) >$1/.log 2>&1 9<&- &
  child=$!
  echo $child >$FARM/child
  wait $child
  code=$?
  echo $code $child
  child=
}

# Ends the current launch, from another shell.
abort() {
  read -r pid <$FARM/child && [ /proc/$pid/fd/1 -ef $1/.log ] && kill -9 $pid
  end_launches
}

# Prints, for the folder $1: whether the disk still takes data, the stamps, each of the files $3...
# that exists, the last $2 bytes of the log, and this shell's status, which has its cores.
report() {
  dir=$1 limit=$2
  shift 2
  for file; do
    shift
    [ -f "$file" ] && set -- "$@" "$file"
  done
  echo "$BLOCK" >$dir/.probe && [ -s $dir/.probe ] && [ -s $dir/.mark ] && echo room
  mark
  stat -L -c "$STAMP" "$@" $dir/*
  mark
  for file; do
    shift
    set -- "$@" "$file" $dir/.mark
  done
  if [ $code = 0 ]; then
    cat "$@" $dir/.log $dir/.mark /proc/$$/status
  else
    cat "$@"; tail -c $limit $dir/.log; mark; cat /proc/$$/status
  fi
}

# More than a file system keeps in a file's own entry.
BLOCK=$MARK$MARK$MARK$MARK
BLOCK=$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK
BLOCK=$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK

# Leaves only our links in the folder $1, ready for the next launch.
tidy() {
  dir=$1
  set --
  for file in $dir/* $dir/.[!.]*; do
    case ${file##*/} in .log | .mark | .probe) continue ;; esac
    [ -L "$file" ] || [ ! -e "$file" ] || set -- "$@" "$file"
  done
  [ $# = 0 ] || rm -rf "$@"
}
