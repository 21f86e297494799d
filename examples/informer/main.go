// Command informer prints the key "mode" of every AppState in the namespace "default", and again when
// it changes. It uses the generated clientset, informer and lister, which see plain keys only.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/appstate-dev/appstate/client/clientset/versioned"
	"github.com/appstate-dev/appstate/client/informers"
)

func main() {
	if err := run(ctrl.SetupSignalHandler(), versioned.NewForConfigOrDie(ctrl.GetConfigOrDie()), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, clientset versioned.Interface, out io.Writer) error {
	factory := informers.NewSharedInformerFactoryWithOptions(clientset, 0, informers.WithNamespace("default"))
	appStates, shown := factory.AppState().V1alpha1().AppStates(), map[string]string{}
	show := func(object any) {
		name, _ := cache.ObjectToName(object)
		latest, err := appStates.Lister().AppStates(name.Namespace).Get(name.Name)
		if err != nil {
			return // it has been deleted since
		}
		// Value knows of defaults and binaryData, and fails for a key that is packed.
		if mode, found, err := latest.Value("mode"); err != nil {
			log.Print(err)
		} else if found && shown[latest.Name] != string(mode) {
			shown[latest.Name] = string(mode)
			fmt.Fprintf(out, "%s: %q\n", latest.Name, mode)
		}
	}
	_, err := appStates.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: show, UpdateFunc: func(_, next any) { show(next) }})
	if err != nil {
		return err
	}
	factory.Start(ctx.Done())
	defer factory.Shutdown()
	<-ctx.Done()
	return nil
}
