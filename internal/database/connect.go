package database

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // the driver
)

// FileName is SQLite's file in a data directory.
const FileName = "weir.sqlite"

const (
	connectTimeout = 3 * time.Second
	// An instance has two pools, so that long reports cannot hold up its writes.
	maxReaders = 6
	maxWriters = 4
)

type connection struct {
	reader, writer *sql.DB
	postgres       bool
	dir            string
	name           string // for errors; it has no password
	close          func() error
}

func connect(c Config) (connection, error) {
	switch {
	case c.URL != "":
		return connectPostgres(c.URL)
	case c.Dir != "":
		return connectFile(c.Dir)
	default:
		return connectMemory()
	}
}

// splitPassword matches a URL in which part of a password would pass for the host or the database, and be logged.
var splitPassword = regexp.MustCompile(`^\w+://[^/?#@]*([/#@][^?]*@|[^?]*\?[^=]*@)`)

// CheckURL returns what Open would find wrong with PostgreSQL's URL before it connects.
func CheckURL(address string) error {
	_, err := parseURL(address)
	return err
}

func parseURL(address string) (*pgx.ConnConfig, error) {
	if !strings.HasPrefix(address, "postgres://") && !strings.HasPrefix(address, "postgresql://") {
		return nil, errors.New("want a URL such as postgres://user:password@host/database")
	}
	if splitPassword.MatchString(address) {
		return nil, errors.New("the URL has an @ after its host; in a password, write / ? # and @ " +
			"as %2F %3F %23 and %40")
	}
	config, err := pgx.ParseConfig(address)
	if unparsed, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		unparsed.ConnString = "the URL" // pgx cannot always tell which part is the password
	}
	return config, err
}

func connectPostgres(address string) (connection, error) {
	config, err := parseURL(address)
	if err != nil {
		return connection{}, err
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	// A named statement belongs to one session, which a pooler such as PgBouncer changes between transactions.
	if config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "weir"
	}
	reader := pool(stdlib.OpenDB(*config), maxReaders)
	writer := pool(stdlib.OpenDB(*config), maxWriters)
	return connection{
		reader: reader, writer: writer, postgres: true,
		name:  fmt.Sprintf("%s:%d/%s", config.Host, config.Port, config.Database),
		close: func() error { return errors.Join(reader.Close(), writer.Close()) },
	}, nil
}

func connectFile(dir string) (connection, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return connection{}, fmt.Errorf("making the data directory: %w", err)
	}
	path, err := filepath.Abs(filepath.Join(dir, FileName))
	if err != nil {
		return connection{}, err
	}
	// SQLite would let two processes in, and each would count by itself.
	lock := flock.New(path + ".lock")
	if locked, err := lock.TryLock(); err != nil {
		return connection{}, err
	} else if !locked {
		return connection{}, fmt.Errorf("%s is in use by another process; give each instance a directory of its own", dir)
	}
	// It holds a secret, and SQLite would create it for all to read.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return connection{}, errors.Join(err, lock.Unlock())
	}
	_ = file.Close() // nothing was written
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	uri.RawQuery = "_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)&_pragma=synchronous(full)&_txlock=immediate"
	reader := openSQLite(uri.String(), maxReaders)
	writer := openSQLite(uri.String(), 1)
	return connection{
		reader: reader, writer: writer, dir: dir, name: filepath.Join(dir, FileName),
		close: func() error { return errors.Join(reader.Close(), writer.Close(), lock.Unlock()) },
	}, nil
}

func connectMemory() (connection, error) {
	uri := "file:/" + newID() + "?vfs=memdb"
	// The database ends with its last connection, and a pool may drop one whose query was cancelled.
	keeper := openSQLite(uri, 1)
	if err := keeper.PingContext(context.Background()); err != nil {
		return connection{}, errors.Join(err, keeper.Close())
	}
	both := openSQLite(uri, 1)
	return connection{
		reader: both, writer: both, name: "the database in memory",
		close: func() error { return errors.Join(both.Close(), keeper.Close()) },
	}, nil
}

func openSQLite(uri string, connections int) *sql.DB {
	db, _ := sql.Open("sqlite", uri) // it fails only for an unknown driver
	return pool(db, connections)
}

func pool(db *sql.DB, connections int) *sql.DB {
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db
}

func (c *connection) describe(err error) error { return fmt.Errorf("%s: %w", c.name, err) }

// isRejection reports whether PostgreSQL was reached and will not have us, so that waiting cannot help.
func isRejection(err error) bool {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		// These classes of error are about the connection, the server's resources and its starting or stopping.
		class := answer.Code[:min(2, len(answer.Code))]
		return class != "08" && class != "53" && class != "57"
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || errors.Is(err, errNewer)
}

// newID returns 80 random bits.
func newID() string { return rand.Text()[:16] }
