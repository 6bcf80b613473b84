// Package e2e tests the weir binary as people meet it: in a browser, in a terminal, through clients from npm
// and through the packages in clients.
// It is a module of its own, so that programs which import Weir do not inherit their drivers.
package e2e
