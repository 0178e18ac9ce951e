# The phone's half of farm.devices, sent to every shell that the controller opens.
# FARM is our folder and MARK a random word. A launch should start few processes, so the
# functions that it calls prefer the shell's own commands.

exec 2>/dev/null
for tool in flock stat taskset sha256sum sha1sum; do
  command -v $tool >/dev/null || eval "$tool() { toybox $tool \"\$@\"; }"
done

NEWLINE='
'
mark() { echo "$NEWLINE$MARK"; }
end() { echo "$NEWLINE$MARK."; }
# mksh's echo reads backslashes, and its printf is a process.
if [ -n "$KSH_VERSION" ]; then say() { print -r -- "$1"; }; else say() { printf '%s\n' "$1"; }; fi

# Runs the script $1, for at most five seconds if the phone has a way to say so.
briefly() {
  if command -v timeout >/dev/null; then timeout -s KILL 5 sh -c "$1"; else sh -c "$1"; fi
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

beat() {
  read -r now rest </proc/uptime
  [ "${now%.*}" = "$beaten" ] || echo ${now%.*} >$FARM/beat
  beaten=${now%.*}
}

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

# Ends the processes of our launches, and those that they start meanwhile. ID is the phone's.
end_launches() {
  for round in 1 2 3; do
    found=$(grep -lz "^FARM_LAUNCH=$ID" /proc/[0-9]*/environ)
    [ -n "$found" ] || break
    for process in $found; do
      process=${process%/*}
      kill -9 ${process##*/}
    done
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

# Prints the stamps of those of the files $2... that exist, then their hashes by the tool $1.
# They count as just used.
examine() {
  tool=$1
  shift
  beat
  for file; do
    shift
    [ -e $file ] && set -- "$@" $file
  done
  [ $# = 0 ] || { touch -c "$@"; stat -c "$STAMP" "$@"; }
  mark
  [ $# = 0 ] || $tool "$@"
}

space() { stat -f -c '%S %a %b' $FARM; }

## Launches

# Runs the function $2 in the folder $1. In the background, so that a hang-up is noticed at once.
launch() {
  beat
  (cd $1 && export FARM_LAUNCH=$ID && $2) >$1/.log 2>&1 9<&- &
  child=$!
  wait $child
  code=$?
  echo $code $child
  child=
}

# Ends the launch in the folder $1, from another shell.
abort() {
  for process in /proc/[0-9]*; do
    [ $process/fd/1 -ef $1/.log ] && kill -9 ${process##*/}
  done
  end_launches
}

# Whether the files linked in the folder $1 have not been written since their stamps were read.
untouched() {
  [ -s $1/.stamped ] || return
  for file in $1/*; do
    if [ -L "$file" ] && [ ! -d "$file" ]; then
      [ -e "$file" ] && [ $1/.stamped -nt "$file" ] || return
    fi
  done
}

# More than a file system keeps in a file's own entry.
BLOCK=$MARK$MARK$MARK$MARK
BLOCK=$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK
BLOCK=$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK$BLOCK

# For the folder $1, prints these sections: the stamps, or `same`; the names of those of the files
# $3... that exist; each of those; each health reading; the log, of which a failure keeps $2 bytes;
# this shell's status, which has its cores; and `complete`, if the disk took it all.
report() {
  dir=$1 log_bytes=$2 names= complete=complete
  shift 2
  gather $dir
  echo "$BLOCK" >$dir/.probe && [ -s $dir/.mark ] || complete=
  if untouched $dir; then
    stamps=same
  else
    echo >$dir/.stamped
    stamps=$(stat -L -c "$STAMP" $dir/* $dir/.[!.]*)
  fi
  for file; do
    shift
    [ -f "$file" ] && names=$names${file##*/}/ && set -- "$@" "$file" $dir/.mark
  done
  for file in $READINGS; do set -- "$@" $dir/$file $dir/.mark; done
  say "$stamps$NEWLINE$MARK$NEWLINE$names$NEWLINE$MARK"
  wait
  if [ $code = 0 ]; then
    cat "$@" $dir/.log $dir/.mark /proc/$$/status
  else
    cat "$@" && tail -c $log_bytes $dir/.log && cat $dir/.mark /proc/$$/status
  fi || complete=
  say "$NEWLINE$MARK$NEWLINE$complete"
}

# Leaves only our own in the folder $1, ready for the next launch.
tidy() {
  dir=$1
  set --
  for file in $dir/* $dir/.[!.]*; do
    case ${file##*/} in .mark | .stamped | .log | .probe | .reading*) continue ;; esac
    [ -L "$file" ] || [ ! -e "$file" ] || set -- "$@" "$file"
  done
  # Some file systems flush a file that is written over, so these go too when that is free.
  [ $# = 0 ] || rm -rf "$@" $dir/.log $dir/.probe $dir/.reading*
}
