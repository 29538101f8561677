// Package route makes every decision about routers and route tables: the policies that plan a table,
// the audit that checks one, which routers are fit for service, and what each node's table should
// hold when some are not. All of it is pure: time is an argument, in seconds.
package route
