# For each disk file system, and each path given as an argument: where the user may write, and the disks below.
awk 'BEGIN {}' || exit
disks() {
  if [ -e "$1/partition" ]; then
    disks "$1/.."
  elif set -- "$1" "$1"/slaves/* && [ -e "$2" ]; then
    shift
    for member; do disks "$member"; done
  elif cd -P "$1" 2>/dev/null; then
    echo "${PWD##*/}"
  fi
}
disks_under() {
  n=$(stat -L -c %d "$1")
  device=/sys/dev/block/$((n >> 8 & 0xfff)):$((n & 0xff | n >> 12 & 0xfff00))
  [ -e "$device" ] || device=/sys/class/block/$(basename "$(readlink -f "$(df -P "$1" | awk 'NR == 2 { print $1 }')")")
  disks "$device" | sort -u | tr '\n' ,
}
describe() {
  [ -d "$1" ] && [ -w "$1" ] || return
  echo "path $(df -Pk "$1" | awk 'NR == 2 { print $2 }') ,$(disks_under "$1") $1"
}
user=$(id -un)
echo "boot ,$(disks_under /)"
for path; do describe "$path"; done
[ $# -gt 0 ] || awk '$3 ~ /^(ext4|xfs|btrfs|zfs)$/ && $4 ~ /^rw/ { print $2 }' /proc/mounts |
  grep -vE '^/($|(boot|etc|run|snap|sys|usr|var/lib)(/|$))' | head -n 64 | while read -r mount; do
  for path in "$mount" "$mount/$user" "$mount/scratch" "$mount/tmp" "$mount"/*; do describe "$path" && break; done
done
echo end
