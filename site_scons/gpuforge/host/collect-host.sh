#!/bin/sh
# Describes this server for gpuforge's host= option. It only reads, and needs no Python:
#
#   ssh SERVER sh < collect-host.sh > server.json
LC_ALL=C
PATH=$PATH:/usr/bin:/bin:/usr/lib/wsl/lib
export LC_ALL PATH

# Writes its input as one JSON string.
fact() {
  printf ',\n  "%s": "' "$1"
  tr '\t' ' ' | tr -d '\000-\011\013-\037' | sed -e 's/[\\"]/\\&/g' -e 's/$/\\n/' | tr -d '\n'
  printf '"'
}

smi() {
  if command -v timeout >/dev/null; then
    timeout -s KILL 120 nvidia-smi "$@"
  else
    nvidia-smi "$@"
  fi 2>&1 </dev/null
}

cards() {
  for device in /sys/bus/pci/devices/*; do
    case $(cat "$device/vendor" "$device/class" | tr -d '\n') in
      0x10de0x03*) echo "${device##*/}" ;;
    esac
  done
}

gpus() {
  query=--query-gpu=index,name,uuid,pci.device_id,memory.total,driver_version
  answer=$(smi $query,compute_cap --format=csv,noheader,nounits)
  status=$?
  case $answer in
    *compute_cap*) # Drivers before 510 refuse the whole query.
      answer=$(smi $query --format=csv,noheader,nounits)
      status=$? ;;
  esac
  printf '%s\n' "$answer" | fact query
  echo $status | fact status
  cat /proc/driver/nvidia/version | fact module
  if [ $status = 0 ]; then
    smi -L | fact listing
    smi topo -m | fact paths
    smi topo -p2p r | fact peers
  fi
}

{
  printf '{"schema": 1, "collected": true'
  uname -n | fact name
  uname -s | fact kernel
  uname -r | fact release
  uname -m | fact machine
  getconf GNU_LIBC_VERSION | fact glibc
  cat /etc/os-release | fact system
  sed '/^$/q' /proc/cpuinfo | fact cpu
  { nproc || getconf _NPROCESSORS_ONLN; } | fact cores
  sed -n '/^MemTotal/p' /proc/meminfo | fact memory
  df -Pk /dev/shm | sed 1d | fact shm
  cards | fact cards
  if command -v nvidia-smi >/dev/null; then gpus; fi
  printf '\n}\n'
} 2>/dev/null
