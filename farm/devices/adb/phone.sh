# The phone's half of farm.devices, sent to every shell that the controller opens.
# MARK is a random word. A launch should start few processes, so the functions that it calls prefer
# the shell's own commands. They must work in mksh, dash and BusyBox's ash. Of the device's programs
# they need only cat, chmod, cp, ln, mkdir, mv and rm; the rest is done by our runner, as `tool`.

exec 2>/dev/null
tool() { $TOOL --tool "$@"; }

# FARM is our folder.
if [ -e /system/bin/linker64 ] || [ -e /system/bin/linker ]; then
  ANDROID=yes FARM=/data/local/tmp
  restart() { setprop sys.powerctl reboot; }
else
  ANDROID=
  for FARM in /data/local/tmp /var/tmp /tmp; do [ -d $FARM ] && [ -w $FARM ] && break; done
  restart() { reboot; }
fi
FARM=$FARM/tflite-farm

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

# Prints the path and the first line of each of the files that can be read.
show() {
  for path; do
    line=
    read -r line <$path
    [ -z "$line" ] || echo "$path $line"
  done
}

# Prints the first line of a file, without starting a process.
first_line() {
  line=
  read -r line <$1
  say "$line"
}

# Prints the line of this shell's status that has the cores on which it may run.
own_cores() {
  while read -r line; do
    case $line in Cpus_allowed_list:*) echo "$line" ;; esac
  done </proc/$$/status
}

# Prints a file of a device tree, whose strings end with zero bytes.
show_text() { tr '\0' ' ' <$1; }

## Identity

# Takes the id $1 unless the phone has one, and prints the one that it has.
claim() {
  [ -s $FARM/id ] || { mkdir -p $FARM; rm -f $FARM/id; (set -C; echo "$1" >$FARM/id); }
  first_line $FARM/id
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
  case $(tool lock <&9) in
  locked)
    beat
    echo "$$ $1" >$FARM/holder
    trap release EXIT
    trap exit HUP PIPE TERM
    LOCKED=yes
    echo locked ;;
  busy)
    read -r pid holder <$FARM/holder
    read -r last <$FARM/beat
    read -r now rest </proc/uptime
    if [ $((${now%.*} - ${last:-${now%.*}})) -gt $2 ] && [ /proc/$pid/fd/9 -ef $FARM ]; then
      kill -9 $pid
    fi
    echo "busy $holder" ;;
  *) echo "our runner is missing" ;;
  esac
}

# Prints who holds the lock, if anyone does.
holder() {
  read -r pid name <$FARM/holder
  [ ! /proc/$pid/fd/9 -ef $FARM ] || echo "${name:-another farm}"
}

# Ends the processes of our launches, and any that write to the log $1. ID is the phone's.
end_launches() { tool signal 9 FARM_LAUNCH=$ID $1; }

# A file records the setting first, so that the next controller can undo it if this one dies.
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
  [ ! -e $FARM/work ] || rm -rf $FARM/work
}

release() {
  trap '' HUP PIPE TERM
  trap - EXIT
  [ -z "$child" ] || kill -9 $child
  clean_up
  exec 9<&-
}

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

# Starts a process that ends our launches, and itself, after $1 seconds without a `beat`.
guard() {
  FARM_LAUNCH=$ID $TOOL --tool guard $1 $FARM/beat FARM_LAUNCH=$ID >/dev/null &
  guard=$!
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

# Text to test a full disk with. It is too long for a file system to keep in a file's own entry.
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
    stamps=$(tool stamp $dir/* $dir/.[!.]*)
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
    cat "$@" && tool tail $log_bytes $dir/.log && cat $dir/.mark /proc/$$/status
  fi || complete=
  say "$NEWLINE$MARK$NEWLINE$complete"
}

# Removes what a launch wrote in the folder $1, to be ready for the next launch.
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
