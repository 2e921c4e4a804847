#!/bin/sh
# once.sh WORLD NAME VALUE is a command that must run once. It writes what happens
# to it in WORLD's journal, and misbehaves as the files there say.
world=$1 name=$2
note() { echo "$*" >>"$world/journal"; }

trap '' PIPE
if [ -e "$world/stubborn" ]; then
  trap '' INT TERM HUP
else
  trap 'note stopped "$name"; exit 1' INT TERM HUP
fi
note start "$name"
echo "working with ${TOKEN:-nothing}"
if [ -e "$world/flood-$name" ]; then
  read -r bytes width <"$world/flood-$name"
  yes "$(printf "%0${width}d" 0)" | head -c "$bytes"
  note flooded "$name"
fi
if [ -e "$world/hang-$name" ]; then
  note hung "$name"
  while [ -e "$world/hang-$name" ]; do sleep 0.1; done
fi
sleep 0.04
note done "$name" "$3"
