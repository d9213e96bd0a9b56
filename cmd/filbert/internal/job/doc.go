// Package job runs the command of `filbert lock` so that neither it nor its
// children can outlive the lease.
//
// The command runs in a process group of its own, led by a guard: a second copy
// of this program, which reads from a pipe how much longer the group may live.
// When that time is up, or the pipe closes, the guard kills the whole group.
// So the command dies also when filbert is killed or paused, and with it its
// children, which a parent-death signal would miss.
package job
