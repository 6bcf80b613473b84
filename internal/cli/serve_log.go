package cli

import (
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/floodlog"
)

// openLog starts the server's log on stderr, which may close or stall without harm. It returns what ends the log.
func (c *serveCommand) openLog(cmd *cobra.Command) (closeLog func()) {
	// Unless the signal is asked for, a write to a stderr whose reader has gone ends the process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	queue := floodlog.NewQueue(cmd.ErrOrStderr(), nil)
	c.server.Log = c.newLogger(queue)
	c.server.LogQueues = map[string]*floodlog.Queue{"main": queue}
	before := log.Writer()
	log.SetOutput(queue) // net/http's client writes there
	return func() {
		log.SetOutput(before)
		if !queue.Close() {
			cmd.Root().SetErr(io.Discard) // or a last error would keep the process from ending
		}
	}
}

// openDegradedLog starts the log of decisions made without Redis, and returns what ends it.
func (c *serveCommand) openDegradedLog() (closeLog func(), err error) {
	queue, closeLog, err := c.openLogFile("degraded", c.degradedLog)
	if err != nil {
		return nil, blame(c.flags, "degraded-log", err)
	}
	c.redis.DegradedLogger = c.newLogger(queue)
	return closeLog, nil
}

// openAccessLog starts the access log, if there is to be one, and returns what ends it.
func (c *serveCommand) openAccessLog(cmd *cobra.Command) (closeLog func(), err error) {
	switch c.accessLog {
	case "":
		return func() {}, nil
	case "-":
		// The lines are not the command's result, so losing one does not fail it.
		queue := floodlog.NewQueue(cmd.OutOrStdout().(*stickyWriter).Writer, c.server.Log.With("log", "access"))
		c.server.AccessLog = queue
		c.server.LogQueues["access"] = queue
		return func() { queue.Close() }, nil
	}
	c.server.AccessLog, closeLog, err = c.openLogFile("access", c.accessLog)
	return closeLog, blame(c.flags, "access-log", err)
}

// openLogFile starts a log that has this name in the metrics.
func (c *serveCommand) openLogFile(name, path string) (queue *floodlog.Queue, closeLog func(), err error) {
	file, err := floodlog.OpenFile(path, c.server.Log)
	if err != nil {
		return nil, nil, err
	}
	queue = floodlog.NewQueue(file, c.server.Log.With("log", name))
	c.logFiles = append(c.logFiles, file)
	c.server.LogQueues[name] = queue
	return queue, func() {
		queue.Close()
		_ = file.Close()
	}, nil
}

func (c *serveCommand) newLogger(w io.Writer) *slog.Logger {
	if c.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, nil))
	}
	return slog.New(slog.NewTextHandler(w, nil))
}
