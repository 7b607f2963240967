/** Does to the one unit what a guide asks of systemd, on a host that has none. */
export const SYSTEMCTL = `#!/bin/bash
start() {
  set -a; . /etc/etcd-manager/main.env
  setsid etcd-manager $DAEMON_FLAGS >>/var/lib/etcd-manager.log 2>&1 </dev/null &
  echo $! >/run/daemon.pid
}
stop() { pid=$(cat /run/daemon.pid); kill $pid; while kill -0 $pid 2>/dev/null; do sleep 0.1; done; }
case "$*" in
  'enable --now etcd-manager@main') start ;;
  'restart etcd-manager@main') stop; start ;;
  'disable --now etcd-manager@main') stop ;;
  *) exit 1 ;;
esac`;
