package lock

// PostgresClass is the first number, as SQL, of each two-number advisory lock that
// corbel takes in PostgreSQL. Its bytes spell "corb", which keeps those locks apart
// from other programs'. The second number is 1 for the terraform engine's init, and
// 2 or more for the server's store.
const PostgresClass = "1668248162"
